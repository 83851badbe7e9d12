// The benchmark's cases, written once for both libraries. run.py builds and starts it:
//
//   bench MEETING_FILE MAX_BYTES usual|sweep [CASE]...
//
// PE 0 prints "result CASE BYTES VARIANT MICROSECONDS..." for each measurement.
#include "case.hpp"

#ifdef BENCH_GPU
#include "device_cases.hpp"
#endif

namespace {

// Times each form that the library has of a stream transfer.
template <class Call, class Check> void measure_forms(Harness &h, Call call, Check check) {
  for (const shmem::Form form : shmem::kStreamForms) {
    h.measure(
        shmem::name(form),
        [&](uint64_t n) {
          if (h.me == kOrigin)
            call(form, n);
        },
        [&] {
          if (h.me == kOrigin)
            shmem::complete(form, h.stream);
        });
    check();
  }
}

// The floor for a transfer: the same bytes between the same addresses, with no library.
void measure_driver_copy(Harness &h, void *dest, const void *source, size_t bytes) {
  require(h.me != kOrigin || (dest && source), "the peer's heap is not mapped");
  measure_origin(h, "driver", [&](uint64_t) { runtime::copy(dest, source, bytes, h.stream); });
}

void put(Harness &h, size_t bytes) {
  const auto call = [&](shmem::Form form, uint64_t) {
    shmem::put(form, h.dest, h.source, bytes, kTarget, h.stream);
  };
  const auto check = [&] {
    if (h.me == kTarget)
      expect_source_of(h, kOrigin, bytes);
  };
  measure_forms(h, call, check);
  measure_driver_copy(h, shmem::address_on(h.dest, kTarget), h.source, bytes);
  check();
}

void get(Harness &h, size_t bytes) {
  const auto call = [&](shmem::Form form, uint64_t) {
    shmem::get(form, h.dest, h.source, bytes, kTarget, h.stream);
  };
  const auto check = [&] {
    if (h.me == kOrigin)
      expect_source_of(h, kTarget, bytes);
  };
  measure_forms(h, call, check);
  measure_driver_copy(h, h.dest, shmem::address_on(h.source, kTarget), bytes);
  check();
}

template <int Op> void put_signal(Harness &h, size_t bytes) {
  const auto call = [&](shmem::Form form, uint64_t n) {
    const uint64_t value = Op == shmem::kSignalSet ? n : 1;
    shmem::put_signal(form, h.dest, h.source, bytes, h.signal, value, Op, kTarget, h.stream);
  };
  measure_forms(h, call, [&] {
    if (h.me == kTarget) {
      expect_source_of(h, kOrigin, bytes);
      h.expect_one_signal_per_call();
    }
  });
}

// One call is a round trip.
void ping_pong(Harness &h, size_t bytes) {
  const bool playing = h.me == kOrigin || h.me == kTarget;
  const int other = h.me == kOrigin ? kTarget : kOrigin;
  h.measure("blocking", [&](uint64_t n) {
    if (h.me == kTarget)
      shmem::wait_at_least(h.signal, n, h.stream);
    if (playing)
      shmem::put_signal(shmem::Form::Blocking, h.dest, h.source, bytes, h.signal, n,
                        shmem::kSignalSet, other, h.stream);
    if (h.me == kOrigin)
      shmem::wait_at_least(h.signal, n, h.stream);
  });
  if (playing) {
    expect_source_of(h, other, bytes);
    h.expect_one_signal_per_call();
  }
}

void barrier(Harness &h, size_t) {
  const auto call = [&](uint64_t) { shmem::barrier(h.stream); };
  h.measure("blocking", call);
  h.expect_barrier(call);
}

void sum(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float);
  h.measure("blocking", [&](uint64_t) { shmem::sum(h.dest, h.source, count, h.stream); });
  expect_sum(h, count);
}

void alltoall(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float);
  h.measure("blocking", [&](uint64_t) { shmem::alltoall(h.dest, h.source, count, h.stream); });
  expect_alltoall(h, count);
}

void broadcast(Harness &h, size_t bytes) {
  const size_t count = bytes / sizeof(float);
  h.measure("blocking",
            [&](uint64_t) { shmem::broadcast(h.dest, h.source, count, kOrigin, h.stream); });
  expect_source_of(h, kOrigin, bytes);
}

void host_barrier(Harness &h, size_t) {
  const auto call = [](uint64_t) { shmem::host_barrier(); };
  h.measure("blocking", call);
  h.expect_barrier(call);
}

void host_put(Harness &h, size_t bytes) {
  for (const bool nbi : {false, true}) {
    measure_origin(h, nbi ? "nbi" : "blocking", [&](uint64_t) {
      (nbi ? shmem::host_put_nbi : shmem::host_put)(h.dest, h.source, bytes, kTarget);
      shmem::host_quiet();
    });
    if (h.me == kTarget)
      expect_source_of(h, kOrigin, bytes);
  }
}

void malloc_free(Harness &h, size_t bytes) {
  h.measure("blocking", [&](uint64_t) {
    void *memory = shmem::allocate(bytes);
    require(memory != nullptr, "an allocation failed");
    shmem::release(memory);
  });
}

std::vector<Case> all_cases() {
  const std::vector<size_t> transfers = {8, 4 * KiB, 64 * KiB, MiB, 16 * MiB, 256 * MiB};
  const std::vector<size_t> signalled = {8, 4 * KiB, 256 * KiB, 4 * MiB};
  const std::vector<size_t> collective = {KiB, 64 * KiB, MiB, 16 * MiB, 64 * MiB};
  std::vector<Case> cases = {
      {"put", put, transfers},
      {"get", get, transfers},
      {"put_signal", put_signal<shmem::kSignalSet>, signalled},
      {"put_signal_add", put_signal<shmem::kSignalAdd>, signalled},
      {"ping_pong", ping_pong, signalled},
      {"barrier", barrier, {0}},
      {"sum", sum, collective},
      {"alltoall", alltoall, collective, Case::kPerPe},
      {"broadcast", broadcast, collective},
      {"host_barrier", host_barrier, {0}},
      {"host_put", host_put, {8}},
      {"malloc_free", malloc_free, {4 * KiB}},
  };
#ifdef BENCH_GPU
  for (const Case &c : device_cases::all())
    cases.push_back(c);
#endif
  return cases;
}

std::vector<size_t> doublings_up_to(size_t largest) {
  std::vector<size_t> sizes;
  for (size_t bytes = 8; bytes <= largest; bytes *= 2)
    sizes.push_back(bytes);
  return sizes;
}

Case find_case(const std::string &name) {
  std::string known;
  for (const Case &candidate : all_cases()) {
    if (name == candidate.name)
      return candidate;
    known += std::string(" ") + candidate.name;
  }
  fail("there is no case '" + name + "'; there are:" + known);
}

} // namespace

int main(int argc, char **argv) {
  require(argc >= 4, "usage: bench MEETING_FILE MAX_BYTES usual|sweep [CASE]...");
  Meeting meeting(argv[1]);
  require(meeting.pes >= 2, "the benchmark needs two PEs or more");
  const size_t max_bytes = std::strtoull(argv[2], nullptr, 10);

  std::vector<Case> cases = argc == 4 ? all_cases() : std::vector<Case>();
  for (int i = 4; i < argc; i++)
    cases.push_back(find_case(argv[i]));

  size_t capacity = 0;
  for (Case &c : cases) {
    if (std::string(argv[3]) == "sweep" && c.sizes.size() > 1)
      c.sizes = doublings_up_to(c.sizes.back());
    c.sizes.erase(std::upper_bound(c.sizes.begin(), c.sizes.end(), max_bytes), c.sizes.end());
    for (const size_t bytes : c.sizes)
      capacity = std::max(capacity, c.extent(bytes, meeting.pes));
  }

  Harness harness(meeting, capacity);
  for (const Case &c : cases) {
    for (const size_t bytes : c.sizes) {
      harness.select(c.name, bytes, c.extent(bytes, meeting.pes));
      c.run(harness, bytes);
    }
  }
}
