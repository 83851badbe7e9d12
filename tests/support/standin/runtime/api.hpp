// What every entry point shares: the settings, the one lock, and how errors are returned.
#pragma once

#include <hip/hip_runtime_api.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace standin {

constexpr int hip_version = 70226015;

struct Settings {
  bool guard, shared_device;
  int devices, island;
  std::string arch;
  // The GPUs have fine-grained memory.
  bool fine_grain;
};
const Settings &settings();

inline unsigned wave_width() { return settings().arch.rfind("gfx9", 0) == 0 ? 64 : 32; }

constexpr int compute_units = 8;
constexpr unsigned max_block_size = 1024;
constexpr size_t shared_memory_size = 64 << 10;
constexpr size_t device_memory_size = size_t{64} << 30;

// Process-wide state is never destroyed: queues may still be working while the process exits.
template <typename T> T &immortal() {
  static T &value = *new T();
  return value;
}

// One mutex covers all state. A function that takes the Lock may let go of it while it waits.
using Lock = std::unique_lock<std::mutex>;
inline Lock lock_runtime() { return Lock(immortal<std::mutex>()); }

// Ends the process where the real runtime would crash.
[[noreturn]] void die(const std::string &why);

// Inside the stand-in a refusal is a thrown hipError_t; api() returns it to the caller.
inline void require(bool condition, hipError_t otherwise = hipErrorInvalidValue) {
  if (!condition)
    throw otherwise;
}

inline void require_device(int device) {
  require(device >= 0 && device < settings().devices, hipErrorInvalidDevice);
}

hipError_t remember(hipError_t error);

template <typename Body> hipError_t api(Body body) {
  try {
    require(settings().devices > 0, hipErrorNoDevice);
    Lock lock = lock_runtime();
    if constexpr (std::is_invocable_v<Body, Lock &>)
      body(lock);
    else
      body();
    return remember(hipSuccess);
  } catch (hipError_t error) {
    return remember(error);
  }
}

// The live objects behind one kind of handle. No handle is used twice, so a stale one is refused.
template <typename Handle, typename Object> struct Handles {
  std::map<Handle, std::shared_ptr<Object>> live;
  uintptr_t last = 0x1000;

  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(last += 16);
    live[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<Object> get(Handle handle, hipError_t unknown = hipErrorInvalidHandle) const {
    const auto found = live.find(handle);
    require(found != live.end(), unknown);
    return found->second;
  }

  void remove(Handle handle, hipError_t unknown = hipErrorInvalidHandle) {
    require(live.erase(handle) == 1, unknown);
  }
};

} // namespace standin
