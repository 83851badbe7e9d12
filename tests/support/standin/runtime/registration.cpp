// What the start-up code of a program built by hipcc calls. Its variables work as on a GPU; its
// kernels exist only as GPU code, so they cannot be launched.
#include "module.hpp"
#include "queue.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

using namespace standin;

namespace {

struct Wrapper {
  uint32_t magic, version;
  const void *image;
};

struct FatBinary {
  const void *image;
  std::unique_ptr<Module> module; // loaded on first use, since there may be no device
};

struct Variable {
  FatBinary *binary;
  std::string name;
};

// By the address of the host's shadow.
std::map<const void *, Variable> &variables() {
  return immortal<std::map<const void *, Variable>>();
}

const Region &resolve(const void *shadow) {
  const auto found = variables().find(shadow);
  require(found != variables().end(), hipErrorInvalidSymbol);
  FatBinary &binary = *found->second.binary;
  if (!binary.module)
    binary.module = std::make_unique<Module>(binary.image);
  const Region *region = binary.module->variable(found->second.name);
  require(region, hipErrorInvalidSymbol);
  return *region;
}

hipError_t locate(char *&address, const void *shadow, size_t offset, size_t size) {
  return api([&] {
    const Region &region = resolve(shadow);
    require(offset <= region.size && size <= region.size - offset);
    address = region.base + offset;
  });
}

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  hipStream_t stream;
};
thread_local std::vector<Configuration> configurations;

} // namespace

extern "C" {

void *__hipRegisterFatBinary(const Wrapper *wrapper) {
  return new FatBinary{wrapper->image, nullptr};
}

void __hipUnregisterFatBinary(FatBinary *binary) {
  Lock lock = lock_runtime();
  wait_for_device(lock);
  for (auto next = variables().begin(); next != variables().end();)
    next = next->second.binary == binary ? variables().erase(next) : std::next(next);
  delete binary;
}

// When two modules register one shadow the first keeps it, as in the real runtime.
void __hipRegisterVar(FatBinary *binary, void *shadow, char *, const char *name, int, size_t, int,
                      int) {
  const Lock lock = lock_runtime();
  variables().emplace(shadow, Variable{binary, name});
}

void __hipRegisterManagedVar(FatBinary *, void **pointer, void *initial, const char *, size_t size,
                             unsigned alignment) {
  *pointer = std::memcpy(std::aligned_alloc(alignment, round_up(size, alignment)), initial, size);
}

// There is nothing to keep about a kernel that cannot run.
void __hipRegisterFunction(FatBinary *, const void *, char *, const char *, unsigned, void *,
                           void *, dim3 *, dim3 *, int *) {}

} // extern "C"

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                      hipStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                     hipStream_t *stream) {
  if (configurations.empty())
    return remember(hipErrorMissingConfiguration);
  const Configuration top = configurations.back();
  configurations.pop_back();
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
  return hipSuccess;
}

hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t) {
  return api([&] {
    std::fputs("HIP stand-in: a program's own kernels cannot run on the CPU\n", stderr);
    throw hipErrorInvalidDeviceFunction;
  });
}

hipError_t hipLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block, void **parameters,
                                      unsigned shared_bytes, hipStream_t stream) {
  return hipLaunchKernel(kernel, grid, block, parameters, shared_bytes, stream);
}

hipError_t hipGetSymbolAddress(void **address, const void *shadow) {
  return api([&] {
    require(address);
    *address = resolve(shadow).base;
  });
}

hipError_t hipGetSymbolSize(size_t *size, const void *shadow) {
  return api([&] {
    require(size);
    *size = resolve(shadow).size;
  });
}

hipError_t hipMemcpyToSymbol(const void *shadow, const void *from, size_t size, size_t offset,
                             hipMemcpyKind kind) {
  char *to = nullptr;
  const hipError_t error = locate(to, shadow, offset, size);
  return error != hipSuccess ? error : hipMemcpy(to, from, size, kind);
}

hipError_t hipMemcpyFromSymbol(void *to, const void *shadow, size_t size, size_t offset,
                               hipMemcpyKind kind) {
  char *from = nullptr;
  const hipError_t error = locate(from, shadow, offset, size);
  return error != hipSuccess ? error : hipMemcpy(to, from, size, kind);
}
