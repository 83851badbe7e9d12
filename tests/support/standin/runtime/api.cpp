// Settings from the environment, and the calls that report errors.
#include "api.hpp"

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace standin {
namespace {

thread_local hipError_t last_error = hipSuccess;

std::string variable(const char *name, const char *unset) {
  const char *value = std::getenv(name);
  return value && *value ? value : unset;
}

bool flag(const char *name, const char *unset) {
  const std::string value = variable(name, unset);
  if (value != "0" && value != "1")
    die(std::string(name) + " must be 0 or 1");
  return value == "1";
}

int count(const char *name, const char *unset, int least) {
  char *end;
  const std::string text = variable(name, unset);
  const long value = std::strtol(text.c_str(), &end, 10);
  if (*end || value < least || value > 64)
    die(std::string(name) + " must be from " + std::to_string(least) + " to 64");
  return static_cast<int>(value);
}

struct Description {
  const char *name, *text;
};

Description describe(hipError_t error) {
#define DESCRIBE(name, text)                                                                       \
  case name:                                                                                       \
    return { #name, text }
  switch (error) {
    DESCRIBE(hipSuccess, "no error");
    DESCRIBE(hipErrorInvalidValue, "invalid argument");
    DESCRIBE(hipErrorOutOfMemory, "out of memory");
    DESCRIBE(hipErrorInvalidConfiguration, "bad launch dimensions");
    DESCRIBE(hipErrorInvalidSymbol, "no such device variable");
    DESCRIBE(hipErrorInvalidDevicePointer, "not a device pointer");
    DESCRIBE(hipErrorInvalidMemcpyDirection, "bad direction of copy");
    DESCRIBE(hipErrorMissingConfiguration, "launch without dimensions");
    DESCRIBE(hipErrorInvalidDeviceFunction, "the kernel cannot run");
    DESCRIBE(hipErrorNoDevice, "there is no device");
    DESCRIBE(hipErrorInvalidDevice, "no such device");
    DESCRIBE(hipErrorInvalidImage, "not a code object");
    DESCRIBE(hipErrorInvalidContext, "wrong context");
    DESCRIBE(hipErrorNoBinaryForGpu, "the code object is for another GPU");
    DESCRIBE(hipErrorInvalidHandle, "no such handle");
    DESCRIBE(hipErrorIllegalState, "not allowed in this state");
    DESCRIBE(hipErrorNotFound, "not found");
    DESCRIBE(hipErrorNotReady, "work is still pending");
    DESCRIBE(hipErrorContextIsDestroyed, "no such stream");
    DESCRIBE(hipErrorCooperativeLaunchTooLarge, "the blocks cannot all be resident");
    DESCRIBE(hipErrorHostMemoryAlreadyRegistered, "the memory is registered already");
    DESCRIBE(hipErrorHostMemoryNotRegistered, "the memory is not registered");
    DESCRIBE(hipErrorNotSupported, "not supported");
    DESCRIBE(hipErrorStreamCaptureUnsupported, "not allowed during a capture");
    DESCRIBE(hipErrorStreamCaptureInvalidated, "an earlier error spoiled the capture");
    DESCRIBE(hipErrorStreamCaptureMerge, "two captures would merge");
    DESCRIBE(hipErrorStreamCaptureUnmatched, "the capture began on another stream");
    DESCRIBE(hipErrorStreamCaptureUnjoined, "a branch of the capture was not joined");
    DESCRIBE(hipErrorStreamCaptureIsolation, "a dependency would cross the capture's edge");
    DESCRIBE(hipErrorStreamCaptureImplicit, "the null stream would depend on a capture");
    DESCRIBE(hipErrorCapturedEvent, "the event was recorded in a capture");
    DESCRIBE(hipErrorStreamCaptureWrongThread, "the capture began on another thread");
  default:
    return {"hipErrorUnknown", "unknown error"};
  }
#undef DESCRIBE
}

// As in the real runtime, HSA's variable counts only if it is set before the first call.
bool has_fine_grain() {
  const char *forced = std::getenv("HSA_FORCE_FINE_GRAIN_PCIE");
  return std::string(variable("STANDIN_LINKS", "xgmi")) != "pcie" ||
         (forced && std::string(forced) == "1");
}

} // namespace

const Settings &settings() {
  static const Settings &value =
      *new Settings{flag("STANDIN_GUARD", "0"),          flag("STANDIN_SHARED_DEVICE", "0"),
                    count("STANDIN_DEVICES", "1", 0),    count("STANDIN_ISLAND", "64", 1),
                    variable("STANDIN_ARCH", "gfx1201"), has_fine_grain()};
  return value;
}

void die(const std::string &why) {
  std::fprintf(stderr, "HIP stand-in: %s\n", why.c_str());
  std::abort();
}

hipError_t remember(hipError_t error) {
  if (error != hipSuccess && error != hipErrorNotReady)
    last_error = error;
  return error;
}

} // namespace standin

using namespace standin;

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipPeekAtLastError() { return last_error; }
const char *hipGetErrorName(hipError_t error) { return describe(error).name; }
const char *hipGetErrorString(hipError_t error) { return describe(error).text; }
