// Allocation, host registration, IPC and questions about pointers.
#include "address_space.hpp"
#include "capture.hpp"
#include "stream.hpp"

#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace standin;

namespace {

struct IpcHandle {
  pid_t pid;
  int fd;
  ino_t inode; // tells a stale handle from a descriptor that was used again
  size_t offset;
};
static_assert(sizeof(IpcHandle) <= sizeof(hipIpcMemHandle_t));

ino_t inode_of(const Memory &memory) {
  struct stat status{};
  require(fstat(memory.fd, &status) == 0);
  return status.st_ino;
}

bool begins(const void *address, Kind kind) {
  const Region *region = region_at(address);
  return region && region->base == address && region->kind == kind;
}

void free_allocation(Lock &lock, void *address, bool may_be_device) {
  refuse_during_capture();
  if (!address)
    return;
  wait_for_device(lock);
  // Any address inside an allocation frees it.
  const Region *region = region_at(address);
  require(region);
  require(region->kind == Kind::pinned || (may_be_device && region->kind == Kind::device));
  unmap_and_release(*region_at(address));
}

} // namespace

hipError_t hipExtMallocWithFlags(void **address, size_t size, unsigned flags) {
  return api([&] {
    require(address);
    refuse_during_capture();
    *address = nullptr;
    require(flags <= hipDeviceMallocUncached && (flags != hipMallocSignalMemory || size == 8));
    if (size)
      *address = map_anywhere(Kind::device, Memory::create(size), flags).base;
  });
}

hipError_t hipMalloc(void **address, size_t size) {
  return hipExtMallocWithFlags(address, size, hipDeviceMallocDefault);
}

hipError_t hipFree(void *address) {
  return api([&](Lock &lock) { free_allocation(lock, address, true); });
}

hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) {
  return api([&] {
    constexpr unsigned contradiction = hipHostMallocCoherent | hipHostMallocNonCoherent;
    require(address && (flags & contradiction) != contradiction);
    refuse_during_capture();
    *address = nullptr;
    if (!size)
      return;
    char *base = reserve_addresses(size, page_size);
    if (mprotect(base, size, PROT_READ | PROT_WRITE) != 0) {
      release_addresses(base, size);
      throw hipErrorOutOfMemory;
    }
    *address = add_region({Kind::pinned, base, size, flags}).base;
  });
}

hipError_t hipHostFree(void *address) {
  return api([&](Lock &lock) { free_allocation(lock, address, false); });
}

hipError_t hipHostRegister(void *address, size_t size, unsigned flags) {
  return api([&] {
    require(address && size);
    refuse_during_capture();
    require(!overlaps_region(address, size), hipErrorHostMemoryAlreadyRegistered);
    char *base = static_cast<char *>(address);
    const size_t lead = reinterpret_cast<uintptr_t>(base) % page_size;
    require(msync(base - lead, lead + size, MS_ASYNC) == 0); // fails on a hole in the range
    add_region({Kind::registered, base, size, flags});
  });
}

hipError_t hipHostUnregister(void *address) {
  return api([&](Lock &lock) {
    require(address);
    refuse_during_capture();
    wait_for_device(lock);
    require(begins(address, Kind::registered), hipErrorHostMemoryNotRegistered);
    remove_region(*region_at(address));
  });
}

hipError_t hipHostGetDevicePointer(void **device, void *host, unsigned flags) {
  return api([&] {
    const Region *region = region_at(host);
    require(device && flags == 0 && region && !region->memory);
    *device = host;
  });
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *address) {
  return api([&] {
    require(attributes && address);
    *attributes = {};
    const Region *region = region_at(address);
    if (!region) {
      attributes->type = hipMemoryTypeUnregistered;
      attributes->device = hipInvalidDeviceId;
      return;
    }
    attributes->type = region->memory ? hipMemoryTypeDevice : hipMemoryTypeHost;
    attributes->devicePointer = const_cast<void *>(address);
    attributes->hostPointer = region->memory ? nullptr : attributes->devicePointer;
    attributes->allocationFlags = region->flags;
  });
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *base, size_t *size, hipDeviceptr_t address) {
  return api([&] {
    const Region *region = region_at(address);
    require(region, hipErrorNotFound);
    require(base && size);
    *base = region->base;
    *size = region->size;
  });
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *out, void *address) {
  return api([&] {
    const Region *region = region_at(address);
    require(out && region && region->kind == Kind::device);
    const IpcHandle handle{getpid(), region->memory->fd, inode_of(*region->memory),
                           size_t(static_cast<char *>(address) - region->base)};
    *out = {};
    std::memcpy(out, &handle, sizeof handle);
  });
}

hipError_t hipIpcOpenMemHandle(void **address, hipIpcMemHandle_t in, unsigned flags) {
  return api([&] {
    IpcHandle handle;
    std::memcpy(&handle, &in, sizeof handle);
    require(address && flags == hipIpcMemLazyEnablePeerAccess && handle.pid > 0);
    require(handle.pid != getpid(), hipErrorInvalidContext);
    const std::string path =
        "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.fd);
    struct stat status{};
    require(stat(path.c_str(), &status) == 0 && status.st_ino == handle.inode,
            hipErrorInvalidDevicePointer);
    const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
    *address = map_anywhere(Kind::ipc, Memory::import(fd, hipErrorInvalidDevicePointer)).base +
               handle.offset;
  });
}

hipError_t hipIpcCloseMemHandle(void *address) {
  return api([&](Lock &lock) {
    wait_for_stream(lock, *find_stream(nullptr));
    const Region *region = region_at(address);
    require(region && region->kind == Kind::ipc);
    unmap_and_release(*region);
  });
}

// The memory's file stands in for a dma-buf. As an HSA call, this leaves HIP's last error alone.
extern "C" int hsa_amd_portable_export_dmabuf(const void *address, size_t size, int *dmabuf,
                                              uint64_t *offset) {
  constexpr int invalid_allocation = 0x1003, out_of_resources = 0x1008;
  const Lock lock = lock_runtime();
  const Region *region = region_at(address);
  if (!region || !region->memory ||
      region_at(static_cast<const char *>(address) + size - 1) != region)
    return invalid_allocation;
  *offset = static_cast<const char *>(address) - region->base;
  *dmabuf = fcntl(region->memory->fd, F_DUPFD_CLOEXEC, 0);
  return *dmabuf < 0 ? out_of_resources : 0;
}
