// Allocation, the guard, IPC and VMM.
#include "harness.hpp"

#include <csignal>

constexpr size_t granule = 2 << 20;

static char *device_bytes(size_t size) {
  void *memory;
  OK(hipExtMallocWithFlags(&memory, size, hipDeviceMallocUncached));
  return static_cast<char *>(memory);
}

static char read_back(const char *address) {
  char value;
  OK(hipMemcpy(&value, address, 1, hipMemcpyDefault));
  return value;
}

static void touch(volatile char *address) { *address = 1; }

static hipMemoryType type_of(const void *address) {
  hipPointerAttribute_t attributes;
  OK(hipPointerGetAttributes(&attributes, address));
  return attributes.type;
}

STANDIN_CASE(device_memory_is_aligned_and_poisoned) {
  char *memory = device_bytes(100);
  CHECK(reinterpret_cast<uintptr_t>(memory) % granule == 0 && read_back(memory + 99) != 0);
}

CASE(device_memory_is_bounded) {
  char *memory = device_bytes(100);
  void *base;
  size_t size;
  OK(hipMemGetAddressRange(&base, &size, memory + 50));
  CHECK(base == memory && size == 100 && type_of(memory) == hipMemoryTypeDevice);
  GIVES(hipErrorInvalidValue, hipMemset(memory + 50, 0, 51));
  OK(hipFree(memory + 1));
  GIVES(hipErrorInvalidValue, hipFree(memory));
  GIVES(hipErrorOutOfMemory, hipMalloc(&base, size_t{1} << 40));
  OK(hipFree(device_bytes(size_t{32} << 30)));
}

STANDIN_CASE(the_host_may_touch_device_memory) { touch(device_bytes(1)); }

STANDIN_CASE(the_guard_lets_only_the_device_in) {
  setenv("STANDIN_GUARD", "1", 1);
  char *memory = device_bytes(8);
  CHECK(dies_of(SIGSEGV, [&] { touch(memory); }));
  OK(hipMemset(memory, 0, 8));
  OK(launch("selftest_relay", 1, 3, nullptr, {reinterpret_cast<uint32_t *>(memory), 0}));
  CHECK(read_back(memory) == 3);
  CHECK(dies_of(SIGSEGV, [&] { touch(memory); }));
}

CASE(host_memory_can_be_registered) {
  char bytes[64];
  void *device;
  CHECK(type_of(bytes) == hipMemoryTypeUnregistered);
  GIVES(hipErrorInvalidValue, hipHostGetDevicePointer(&device, bytes, 0));
  OK(hipHostRegister(bytes + 8, 8, 0));
  OK(hipHostGetDevicePointer(&device, bytes + 9, 0));
  CHECK(type_of(bytes + 9) == hipMemoryTypeHost);
  OK(hipHostUnregister(bytes + 8));
  GIVES(hipErrorHostMemoryNotRegistered, hipHostUnregister(bytes + 8));
}

// HIP 6.3 lets this pass.
STANDIN_CASE(host_memory_is_registered_once) {
  char bytes[64];
  OK(hipHostRegister(bytes + 8, 8, 0));
  GIVES(hipErrorHostMemoryAlreadyRegistered, hipHostRegister(bytes, sizeof bytes, 0));
}

// A child of fork cannot use AMD's runtime.
STANDIN_CASE(an_ipc_handle_opens_in_other_processes_only) {
  char *memory = device_bytes(granule);
  hipIpcMemHandle_t handle;
  void *peer;
  constexpr unsigned lazy = hipIpcMemLazyEnablePeerAccess;
  OK(hipIpcGetMemHandle(&handle, memory + 16));
  GIVES(hipErrorInvalidContext, hipIpcOpenMemHandle(&peer, handle, lazy));
  const auto write_from_peer = [&] {
    GIVES(hipErrorInvalidValue, hipIpcOpenMemHandle(&peer, handle, 0));
    OK(hipIpcOpenMemHandle(&peer, handle, lazy));
    OK(hipMemset(peer, 42, 1));
    OK(hipIpcCloseMemHandle(peer));
  };
  CHECK(status_of(write_from_peer) == 0 && memory[16] == 42);
  OK(hipFree(memory));
  device_bytes(granule);
  CHECK(status_of([&] { CHECK(hipIpcOpenMemHandle(&peer, handle, lazy) != hipSuccess); }) == 0);
}

static hipMemAllocationProp exportable() {
  hipMemAllocationProp properties{};
  properties.type = hipMemAllocationTypePinned;
  properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
  properties.location.type = hipMemLocationTypeDevice;
  return properties;
}

static hipMemGenericAllocationHandle_t create() {
  const auto properties = exportable();
  hipMemGenericAllocationHandle_t handle;
  OK(hipMemCreate(&handle, granule, &properties, 0));
  return handle;
}

static char *map(hipMemGenericAllocationHandle_t handle) {
  void *address;
  OK(hipMemAddressReserve(&address, granule, 0, nullptr, 0));
  OK(hipMemMap(address, granule, 0, handle, 0));
  return static_cast<char *>(address);
}

static char *map_and_release(hipMemGenericAllocationHandle_t handle) {
  char *address = map(handle);
  OK(hipMemRelease(handle));
  const hipMemAccessDesc grant{exportable().location, hipMemAccessFlagsProtReadWrite};
  OK(hipMemSetAccess(address, granule, &grant, 1));
  return address;
}

CASE(vmm_memory_travels_by_descriptor) {
  const auto properties = exportable();
  const auto type = properties.requestedHandleType;
  hipMemGenericAllocationHandle_t handle;
  GIVES(hipErrorInvalidValue, hipMemCreate(&handle, granule + 1, &properties, 0));
  char *first = map_and_release(create());

  int fd;
  OK(hipMemRetainAllocationHandle(&handle, first + 1));
  OK(hipMemExportToShareableHandle(&fd, handle, type, 0));
  void *by_value = reinterpret_cast<void *>(intptr_t{fd});
  OK(hipMemImportFromShareableHandle(&handle, is_hip7() ? by_value : &fd, type));
  close(fd);
  char *second = map_and_release(handle);
  OK(hipMemset(second + 5, 42, 1));
  CHECK(read_back(first + 5) == 42);

  OK(hipMemUnmap(first, granule));
  OK(hipMemAddressFree(first, granule));
}

CASE(other_memory_has_no_vmm_access) {
  const auto location = exportable().location;
  unsigned long long flags;
  GIVES(hipErrorInvalidValue, hipMemGetAccess(&flags, &location, device_bytes(granule)));
}

// AMD's runtime crashes on some of these, and lets others pass.
STANDIN_CASE(misuse_of_vmm_is_refused) {
  auto handle = create();
  char *mapped = map(handle);
  CHECK(dies_of(SIGSEGV, [&] { touch(mapped); }));
  GIVES(hipErrorInvalidValue, hipMemAddressFree(mapped, granule));
  int fd;
  const auto type = exportable().requestedHandleType;
  OK(hipMemExportToShareableHandle(&fd, handle, type, 0));
  OK(hipMemRelease(handle));
  GIVES(hipErrorInvalidValue, hipMemRelease(handle));
  GIVES(hipErrorInvalidValue, hipMemImportFromShareableHandle(&handle, &fd, type));
  char *memory = device_bytes(granule);
  CHECK(dies_of(SIGABRT, [&] { OK(hipMemRetainAllocationHandle(&handle, memory)); }));
}
