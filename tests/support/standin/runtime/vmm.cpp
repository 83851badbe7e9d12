// Virtual memory management: physical memory and addresses, handled apart.
#include "address_space.hpp"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <vector>

using namespace standin;

namespace {

// Values that HIP 7 added, and that HIP 6's enums cannot hold.
constexpr int allocation_type_uncached = 0x40000000;
constexpr int location_type_host = 2;

template <typename Enum> int number(const Enum &value) {
  int bits;
  static_assert(sizeof bits == sizeof value);
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

struct Allocation {
  std::shared_ptr<Memory> memory;
  unsigned references;
};

struct State {
  // A handle is the address of its Memory, so retaining gives the same handle again.
  std::map<const void *, Allocation> allocations;
  std::map<char *, size_t> reservations;
};

State &state() { return immortal<State>(); }

hipMemGenericAllocationHandle_t retain(const std::shared_ptr<Memory> &memory) {
  ++state().allocations.try_emplace(memory.get(), Allocation{memory, 0}).first->second.references;
  return reinterpret_cast<hipMemGenericAllocationHandle_t>(memory.get());
}

Allocation &allocation(hipMemGenericAllocationHandle_t handle) {
  const auto found = state().allocations.find(handle);
  require(found != state().allocations.end());
  return found->second;
}

bool granular(size_t size) { return size != 0 && size % device_alignment == 0; }

void check_properties(const hipMemAllocationProp *properties) {
  require(properties && number(properties->location.type) == hipMemLocationTypeDevice);
  const int type = number(properties->type);
  require(type == hipMemAllocationTypePinned || type == allocation_type_uncached);
  require_device(properties->location.id);
}

hipMemAccessFlags Region::*access_from(const hipMemLocation &location) {
  if (number(location.type) == location_type_host)
    return &Region::host_access;
  require(number(location.type) == hipMemLocationTypeDevice && location.id >= 0 &&
          location.id < settings().devices);
  return &Region::device_access;
}

// The mappings that make up exactly this range.
std::vector<Region *> mappings(void *address, size_t size) {
  std::vector<Region *> found;
  require(size);
  for (char *next = static_cast<char *>(address); size;) {
    Region *region = region_at(next);
    require(region && region->kind == Kind::vmm && region->base == next && region->size <= size);
    found.push_back(region);
    next += region->size;
    size -= region->size;
  }
  return found;
}

} // namespace

hipError_t hipMemGetAllocationGranularity(size_t *granularity,
                                          const hipMemAllocationProp *properties,
                                          hipMemAllocationGranularity_flags) {
  return api([&] {
    require(granularity);
    check_properties(properties);
    *granularity = device_alignment;
  });
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *handle, size_t size,
                        const hipMemAllocationProp *properties, unsigned long long flags) {
  return api([&] {
    require(handle && granular(size) && flags == 0);
    check_properties(properties);
    require(unsigned(properties->requestedHandleType) <= hipMemHandleTypePosixFileDescriptor,
            hipErrorNotSupported);
    const auto memory = Memory::create(size);
    memory->properties = *properties;
    *handle = retain(memory);
  });
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle) {
  return api([&] {
    if (--allocation(handle).references == 0)
      state().allocations.erase(handle);
  });
}

hipError_t hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t *handle, void *address) {
  return api([&] {
    const Region *region = region_at(address);
    require(handle && region);
    if (region->kind != Kind::vmm)
      die("hipMemRetainAllocationHandle on memory that hipMemCreate did not make");
    // The real call takes no reference, so releasing its result frees the caller's own handle.
    const auto existing =
        std::find_if(state().allocations.begin(), state().allocations.end(),
                     [&](const auto &entry) { return entry.second.memory == region->memory; });
    *handle =
        existing != state().allocations.end()
            ? static_cast<hipMemGenericAllocationHandle_t>(const_cast<void *>(existing->first))
            : retain(region->memory);
  });
}

hipError_t hipMemGetAllocationPropertiesFromHandle(hipMemAllocationProp *properties,
                                                   hipMemGenericAllocationHandle_t handle) {
  return api([&] {
    require(properties);
    *properties = allocation(handle).memory->properties;
  });
}

hipError_t hipMemExportToShareableHandle(void *out, hipMemGenericAllocationHandle_t handle,
                                         hipMemAllocationHandleType type,
                                         unsigned long long flags) {
  return api([&] {
    const Memory &memory = *allocation(handle).memory;
    require(out && flags == 0 && type == hipMemHandleTypePosixFileDescriptor &&
            type == memory.properties.requestedHandleType);
    const int fd = fcntl(memory.fd, F_DUPFD_CLOEXEC, 0);
    require(fd >= 0, hipErrorOutOfMemory);
    *static_cast<int *>(out) = fd;
  });
}

hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t *handle, void *shared,
                                           hipMemAllocationHandleType type) {
  return api([&] {
    require(handle && shared && type == hipMemHandleTypePosixFileDescriptor);
    const int fd = int(reinterpret_cast<uintptr_t>(shared));
    const auto memory = Memory::import(fcntl(fd, F_DUPFD_CLOEXEC, 0), hipErrorInvalidValue);
    memory->properties.type = hipMemAllocationTypePinned;
    memory->properties.requestedHandleType = type;
    memory->properties.location.type = hipMemLocationTypeDevice;
    *handle = retain(memory);
  });
}

// The wished-for address is only a hint, and is never followed.
hipError_t hipMemAddressReserve(void **address, size_t size, size_t alignment, void *,
                                unsigned long long flags) {
  return api([&] {
    require(address && granular(size) && (alignment & (alignment - 1)) == 0 && flags == 0);
    char *base = reserve_addresses(size, std::max(alignment, device_alignment));
    state().reservations[base] = size;
    *address = base;
  });
}

hipError_t hipMemAddressFree(void *address, size_t size) {
  return api([&] {
    const auto found = state().reservations.find(static_cast<char *>(address));
    require(found != state().reservations.end() && found->second == size &&
            !overlaps_region(address, size));
    release_addresses(found->first, size);
    state().reservations.erase(found);
  });
}

hipError_t hipMemMap(void *address, size_t size, size_t offset,
                     hipMemGenericAllocationHandle_t handle, unsigned long long flags) {
  return api([&] {
    const auto memory = allocation(handle).memory;
    char *base = static_cast<char *>(address);
    require(granular(reinterpret_cast<uintptr_t>(base)) && granular(size) && size <= memory->size &&
            offset == 0 && flags == 0 && !overlaps_region(base, size));
    const auto after = state().reservations.upper_bound(base);
    require(after != state().reservations.begin());
    const auto &[start, length] = *std::prev(after);
    require(base + size <= start + length);
    map_region({Kind::vmm, base, size, 0, memory, hipMemAccessFlagsProtNone});
  });
}

hipError_t hipMemUnmap(void *address, size_t size) {
  return api([&] {
    const auto regions = mappings(address, size);
    require(mmap(address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
                 -1, 0) != MAP_FAILED);
    for (const Region *region : regions)
      remove_region(*region);
  });
}

hipError_t hipMemSetAccess(void *address, size_t size, const hipMemAccessDesc *grants,
                           size_t count) {
  return api([&] {
    require(grants && count);
    for (Region *region : mappings(address, size)) {
      Region changed = *region;
      for (size_t i = 0; i < count; ++i)
        changed.*access_from(grants[i].location) = grants[i].flags;
      apply_protection(*region = changed);
    }
  });
}

hipError_t hipMemGetAccess(unsigned long long *flags, const hipMemLocation *location,
                           void *address) {
  return api([&] {
    const Region *region = region_at(address);
    require(flags && location && region && region->kind == Kind::vmm);
    *flags = region->*access_from(*location);
  });
}
