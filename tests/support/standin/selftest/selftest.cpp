// usage: selftest all|shared CODE_OBJECT
// Checks the stand-in's rules; the cases are in the files beside this one.
#include "harness.hpp"

#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <sys/resource.h>
#include <sys/wait.h>

namespace {

constexpr unsigned seconds_for_a_case = 30;

std::string code_path;

struct Case {
  void (*body)();
  bool shared;
};

std::map<std::string, Case> &cases() {
  static std::map<std::string, Case> all;
  return all;
}

} // namespace

bool add_case(const char *name, void (*body)(), bool shared) {
  return cases().emplace(name, Case{body, shared}).second;
}

void fail(const char *file, int line, const std::string &what) {
  std::fprintf(stderr, "%s:%d: %s\n", file, line, what.c_str());
  _exit(1);
}

void expect(hipError_t wanted, hipError_t got, const char *file, int line) {
  if (got != wanted)
    fail(file, line, std::string(hipGetErrorName(got)) + ", not " + hipGetErrorName(wanted));
}

int status_of(const std::function<void()> &body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(seconds_for_a_case);
    body();
    _exit(0); // HIP would wait for the gates that are still shut.
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

bool dies_of(int signal, const std::function<void()> &body) {
  const int status = status_of([&] {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    CHECK(std::freopen("/dev/null", "w", stderr));
    body();
  });
  return WIFSIGNALED(status) && WTERMSIG(status) == signal;
}

bool is_hip7() {
  int version = 0;
  OK(hipRuntimeGetVersion(&version));
  return version >= 70000000;
}

std::string code_object() {
  std::ostringstream bytes;
  bytes << std::ifstream(code_path).rdbuf();
  return bytes.str();
}

hipModule_t module() {
  static hipModule_t loaded;
  if (!loaded)
    OK(hipModuleLoadData(&loaded, code_object().data()));
  return loaded;
}

hipError_t launch(const char *kernel, unsigned grid, unsigned block, hipStream_t stream,
                  Probe args) {
  hipFunction_t function;
  OK(hipModuleGetFunction(&function, module(), kernel));
  void *parameters[] = {&args};
  return hipModuleLaunchKernel(function, grid, 1, 1, block, 1, 1, 0, stream, parameters, nullptr);
}

hipStream_t new_stream(unsigned flags) {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

uint32_t *pinned_zeros(size_t count) {
  void *words;
  OK(hipHostMalloc(&words, count * sizeof(uint32_t), 0));
  return static_cast<uint32_t *>(std::memset(words, 0, count * sizeof(uint32_t)));
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  const bool all = std::strcmp(argv[1], "all") == 0;
  code_path = argv[2];
  size_t run = 0, failed = 0;
  for (const auto &[name, each] : cases()) {
    if (!all && !each.shared)
      continue;
    ++run;
    if (const int status = status_of(each.body)) {
      std::fprintf(stderr, "FAILED %s (wait status %#x)\n", name.c_str(), status);
      ++failed;
    }
  }
  CHECK(run > 0 && failed == 0);
  std::printf("PE 0 ran %zu cases, and passed\n", run);
}
