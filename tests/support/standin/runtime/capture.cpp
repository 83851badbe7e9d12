#include "capture.hpp"

#include <algorithm>
#include <utility>

namespace standin {
namespace {

using Graph = std::vector<Work>;

struct State {
  std::set<Capture *> active;
  unsigned long long last_id = 0;
  Handles<hipGraph_t, Graph> graphs;
  Handles<hipGraphExec_t, Graph> executables;
};

State &state() { return immortal<State>(); }

thread_local hipStreamCaptureMode thread_mode = hipStreamCaptureModeGlobal;

template <typename Forbids> void refuse_if(Forbids forbids, hipError_t error) {
  bool allowed = true;
  for (Capture *capture : state().active)
    if (forbids(*capture)) {
      capture->invalidated = true;
      allowed = false;
    }
  require(allowed, error);
}

bool holds_blocking_stream(const Capture &capture) {
  return std::any_of(capture.streams.begin(), capture.streams.end(),
                     std::mem_fn(&Stream::blocking));
}

bool is_mode(hipStreamCaptureMode mode) { return unsigned(mode) <= hipStreamCaptureModeRelaxed; }

} // namespace

void Capture::join(Stream &stream) {
  stream.capture = shared_from_this();
  streams.push_back(&stream);
}

void Capture::record(Stream &stream, Work work) {
  require(!invalidated, hipErrorStreamCaptureInvalidated);
  stream.behind.insert(nodes.size());
  nodes.push_back(std::move(work));
}

void Capture::fail(hipError_t error) {
  invalidated = true;
  throw error;
}

void Capture::end() {
  const auto alive = shared_from_this();
  state().active.erase(this);
  for (Stream *stream : std::exchange(streams, {})) {
    stream->capture = nullptr;
    stream->behind.clear();
  }
}

void refuse_during_capture() {
  const auto forbids = [](const Capture &capture) {
    if (thread_mode == hipStreamCaptureModeRelaxed || capture.mode == hipStreamCaptureModeRelaxed)
      return false;
    return capture.thread == std::this_thread::get_id() ||
           (thread_mode == hipStreamCaptureModeGlobal && capture.mode == thread_mode);
  };
  refuse_if(forbids, hipErrorStreamCaptureUnsupported);
}

void refuse_null_stream_during_capture() {
  refuse_if(holds_blocking_stream, hipErrorStreamCaptureImplicit);
}

void refuse_during_any_capture() {
  refuse_if([](const Capture &) { return true; }, hipErrorStreamCaptureImplicit);
}

} // namespace standin

using namespace standin;

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  return api([&] {
    require(mode && is_mode(*mode));
    std::swap(*mode, thread_mode);
  });
}

hipError_t hipStreamBeginCapture(hipStream_t handle, hipStreamCaptureMode mode) {
  return api([&] {
    const auto stream = find_stream(handle);
    require(!stream->is_null(), hipErrorStreamCaptureUnsupported);
    require(is_mode(mode));
    require(!stream->capture, hipErrorIllegalState);
    const auto capture = std::make_shared<Capture>();
    capture->mode = mode;
    capture->id = ++state().last_id;
    capture->join(*stream);
    state().active.insert(capture.get());
  });
}

hipError_t hipStreamEndCapture(hipStream_t handle, hipGraph_t *graph) {
  return api([&] {
    require(graph);
    *graph = nullptr;
    const auto stream = find_stream(handle);
    const auto capture = stream->capture;
    require(bool(capture), hipErrorIllegalState);
    if (capture->streams.front() != stream.get())
      capture->fail(hipErrorStreamCaptureUnmatched);
    require(capture->mode == hipStreamCaptureModeRelaxed ||
                capture->thread == std::this_thread::get_id(),
            hipErrorStreamCaptureWrongThread);
    const bool joined = stream->behind.size() == capture->nodes.size();
    capture->end();
    require(!capture->invalidated, hipErrorStreamCaptureInvalidated);
    require(joined, hipErrorStreamCaptureUnjoined);
    *graph = state().graphs.add(std::make_shared<Graph>(std::move(capture->nodes)));
  });
}

hipError_t hipStreamGetCaptureInfo(hipStream_t handle, hipStreamCaptureStatus *status,
                                   unsigned long long *id) {
  return api([&] {
    require(status);
    const auto stream = find_stream(handle);
    if (stream->is_null())
      for (const Capture *capture : state().active)
        require(!holds_blocking_stream(*capture), hipErrorStreamCaptureImplicit);
    *status = hipStreamCaptureStatusNone;
    if (const auto &capture = stream->capture) {
      *status =
          capture->invalidated ? hipStreamCaptureStatusInvalidated : hipStreamCaptureStatusActive;
      if (id)
        *id = capture->id;
    }
  });
}

hipError_t hipStreamIsCapturing(hipStream_t handle, hipStreamCaptureStatus *status) {
  return hipStreamGetCaptureInfo(handle, status, nullptr);
}

// Node handles are good for counting only: no other call here takes one.
hipError_t hipGraphGetNodes(hipGraph_t handle, hipGraphNode_t *nodes, size_t *count) {
  return api([&] {
    require(count);
    Graph &graph = *state().graphs.get(handle, hipErrorInvalidValue);
    for (size_t i = 0; nodes && i < *count; ++i)
      nodes[i] = i < graph.size() ? reinterpret_cast<hipGraphNode_t>(&graph[i]) : nullptr;
    *count = nodes ? std::min(*count, graph.size()) : graph.size();
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t graph,
                                        unsigned long long) {
  return api([&] {
    require(executable);
    *executable = state().executables.add(state().graphs.get(graph, hipErrorInvalidValue));
  });
}

hipError_t hipGraphInstantiate(hipGraphExec_t *executable, hipGraph_t graph, hipGraphNode_t *,
                               char *, size_t) {
  return hipGraphInstantiateWithFlags(executable, graph, 0);
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t handle) {
  return api([&] {
    const auto stream = find_stream(handle);
    for (const Work &node : *state().executables.get(executable, hipErrorInvalidValue))
      enqueue(*stream, node);
  });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return api([&] { state().graphs.remove(graph, hipErrorInvalidValue); });
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  return api([&] { state().executables.remove(executable, hipErrorInvalidValue); });
}
