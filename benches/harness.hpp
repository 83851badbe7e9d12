// The buffers, the clock and the checks that every case shares.
#pragma once

#ifdef BENCH_NVSHMEM
#include "adapter_nvshmem.hpp"
#else
#include "adapter_rocshmem.hpp"
#endif

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

// Element `i` of a PE's source. Never zero, and small enough that sums over 256 PEs are exact.
inline float pattern(int pe, size_t i) {
  const uint32_t mixed = static_cast<uint32_t>(i) * 0x9E3779B1u + pe * 0x85EBCA6Bu;
  return static_cast<float>(static_cast<int>(mixed >> 16) + 1);
}

// The numbers of a batch's calls, both ends included.
struct Calls {
  uint64_t first, last;
};

class Harness {
public:
  const int me, pes;
  const runtime::Stream stream;
  float *source, *dest;
  uint64_t *signal;

  Harness(Meeting &meeting, size_t capacity)
      : me(meeting.me), pes(meeting.pes), stream(runtime::open(me)), meeting_(meeting) {
    shmem::init(meeting);
    source = static_cast<float *>(shmem::allocate(capacity + kGuardBytes));
    dest = static_cast<float *>(shmem::allocate(capacity + kGuardBytes));
    signal = static_cast<uint64_t *>(shmem::allocate(sizeof(uint64_t)));
    require(source && dest && signal, "the symmetric heap is too small");
    fill_source((capacity + kGuardBytes) / sizeof(float));
  }

  ~Harness() {
    meeting_.barrier();
    shmem::release(signal);
    shmem::release(dest);
    shmem::release(source);
    shmem::finalize();
  }

  // Names the measurements that follow. `extent` is how much of `dest` they may write.
  void select(const char *name, size_t bytes, size_t extent) {
    name_ = name;
    bytes_ = bytes;
    extent_ = extent;
  }

  // Times `issue(calls)`, which makes a batch of calls, and prints the samples. Calls count from 1
  // since `dest` and `signal` were last cleared. They are cleared after the warm-up, so the checks
  // see what the timed calls did.
  template <class Issue> void measure_batches(const char *variant, Issue issue) {
    variant_ = variant;
    clear();
    batch(1, issue);
    int calls = calls_per_sample(batch(2, issue));
    if (calls > kMinCalls)
      calls = calls_per_sample(batch(calls, issue));
    clear();
    std::string samples;
    for (int sample = 0; sample < kSamples; sample++)
      samples += " " + std::to_string(batch(calls, issue));
    if (me == 0) {
      std::printf("result %s %zu %s%s\n", name_, bytes_, variant, samples.c_str());
      std::fflush(stdout);
    }
  }

  // The same for calls that the host makes one by one, with `finish()` after each batch.
  template <class Call, class Finish> void measure(const char *variant, Call call, Finish finish) {
    measure_batches(variant, [&](Calls calls) {
      for (uint64_t n = calls.first; n <= calls.last; n++)
        call(n);
      finish();
    });
  }

  template <class Call> void measure(const char *variant, Call call) {
    measure(variant, call, [] {});
  }

  uint64_t calls_made() const { return issued_; }

  // Checks `count` elements of `dest` from `first` on against `expected(0)`, `expected(1)`, ...
  template <class Expected> void expect(size_t first, size_t count, Expected expected) {
    for (size_t done = 0; done < count; done += staging_.size()) {
      const size_t length = std::min(staging_.size(), count - done);
      transfer(staging_.data(), dest + first + done, length * sizeof(float));
      int wrong = 0;
      for (size_t i = 0; i < length; i++)
        wrong += staging_[i] != expected(done + i);
      verify(wrong == 0, "wrong data");
    }
  }

  void expect_nothing_beyond_extent() {
    expect(extent_ / sizeof(float), kGuardBytes / sizeof(float), [](size_t) { return 0.0f; });
  }

  void expect_one_signal_per_call() {
    uint64_t value = 0;
    transfer(&value, signal, sizeof value);
    verify(value == issued_, "wrong signal");
  }

  // Makes each PE late in turn, and checks that `call` holds the others back.
  template <class Call> void expect_barrier(Call call) {
    for (int late = 0; late < pes; late++) {
      if (me == late)
        usleep(2000);
      meeting_.arrive();
      call(0);
      runtime::wait(stream);
      verify(meeting_.all_arrived(), "left the barrier early");
    }
  }

private:
  static constexpr size_t kGuardBytes = 256;
  static constexpr int kSamples = 3, kMinCalls = 3, kMaxCalls = 20000;
  static constexpr double kSampleMicroseconds = 5000;

  static int calls_per_sample(double microseconds_per_call) {
    return static_cast<int>(
        std::clamp<double>(kSampleMicroseconds / microseconds_per_call, kMinCalls, kMaxCalls));
  }

  // Issues calls back to back and waits once. Gives the slowest PE's microseconds per call.
  template <class Issue> double batch(int calls, Issue issue) {
    using Clock = std::chrono::steady_clock;
    meeting_.barrier();
    const auto start = Clock::now();
    issue(Calls{issued_ + 1, issued_ + calls});
    issued_ += calls;
    runtime::wait(stream);
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    return meeting_.max(elapsed.count() / calls);
  }

  void clear() {
    runtime::zero(dest, extent_ + kGuardBytes, stream);
    runtime::zero(signal, sizeof *signal, stream);
    runtime::wait(stream);
    issued_ = 0;
  }

  void fill_source(size_t count) {
    for (size_t done = 0; done < count; done += staging_.size()) {
      const size_t length = std::min(staging_.size(), count - done);
      for (size_t i = 0; i < length; i++)
        staging_[i] = pattern(me, done + i);
      transfer(source + done, staging_.data(), length * sizeof(float));
    }
  }

  void transfer(void *to, const void *from, size_t bytes) {
    runtime::copy(to, from, bytes, stream);
    runtime::wait(stream);
  }

  void verify(bool condition, const char *problem) const {
    if (!condition)
      fail("PE " + std::to_string(me) + ": " + problem + " in " + name_ + " (" + variant_ +
           ") of " + std::to_string(bytes_) + " bytes");
  }

  Meeting &meeting_;
  std::vector<float> staging_ = std::vector<float>(1 << 20);
  const char *name_ = "", *variant_ = "";
  size_t bytes_ = 0, extent_ = 0;
  uint64_t issued_ = 0;
};
