// Each case runs in a process of its own, so it can set the environment, fork or crash.
#pragma once

#include "kernels.hpp"

#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <unistd.h>

// A rule of HIP's, which the suite also checks on AMD's runtime.
#define CASE(name) ADD_CASE(name, true)
// A variable of the stand-in's, a trait of the CPU, or a rule that is stricter than HIP's.
#define STANDIN_CASE(name) ADD_CASE(name, false)

#define ADD_CASE(name, shared)                                                                     \
  static void name();                                                                              \
  [[maybe_unused]] static const bool name##_added = add_case(#name, name, shared);                 \
  static void name()

#define CHECK(condition) ((condition) ? void() : fail(__FILE__, __LINE__, #condition))
#define GIVES(error, call) expect(error, call, __FILE__, __LINE__)
#define OK(call) GIVES(hipSuccess, call)

bool add_case(const char *name, void (*body)(), bool shared);
[[noreturn]] void fail(const char *file, int line, const std::string &what);
void expect(hipError_t wanted, hipError_t got, const char *file, int line);

// Runs `body` in a child process, and returns its wait status.
int status_of(const std::function<void()> &body);
bool dies_of(int signal, const std::function<void()> &body);

bool is_hip7();
std::string code_object();
hipModule_t module();
hipError_t launch(const char *kernel, unsigned grid, unsigned block, hipStream_t stream,
                  Probe args);

hipStream_t new_stream(unsigned flags = hipStreamNonBlocking);
uint32_t *pinned_zeros(size_t count = 1);

// A kernel that holds its stream until it is opened.
class Gate {
public:
  explicit Gate(hipStream_t stream) { OK(launch("selftest_relay", 1, 1, stream, {flag_, 1})); }
  void open() { __atomic_store_n(flag_, 1, __ATOMIC_RELAXED); }
  bool passed() const { return __atomic_load_n(flag_, __ATOMIC_RELAXED) == 2; }

private:
  uint32_t *flag_ = pinned_zeros();
};
