// Checks the stand-in's own rules; the cases are in the files beside this one.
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

std::string program;

std::map<std::string, void (*)()> &cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

} // namespace

bool add_case(const char *name, void (*body)()) { return cases().emplace(name, body).second; }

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
    std::exit(0);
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
  bytes << std::ifstream(program + ".co").rdbuf();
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

int main(int, char **argv) {
  program = argv[0];
  for (const char *knob : {"GUARD", "SHARED_DEVICE", "DEVICES", "ISLAND", "ARCH"})
    unsetenv((std::string("STANDIN_") + knob).c_str());
  size_t failed = 0;
  for (const auto &[name, body] : cases())
    if (const int status = status_of(body)) {
      std::fprintf(stderr, "FAILED %s (wait status %#x)\n", name.c_str(), status);
      ++failed;
    }
  std::printf("HIP %d stand-in: %zu of %zu cases passed\n", is_hip7() ? 7 : 6,
              cases().size() - failed, cases().size());
  return failed != 0;
}
