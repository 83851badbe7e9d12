// The globals that each module of device code has, and how the library comes to fill them.
// Part of rocshmem_common.hpp.
#pragma once

#include "enrolment.hpp"

#if !defined(__CUDACC__) || defined(ROCSHMEM_DETAIL_RTC)

#if defined(__CUDACC_RTC__)
// NVRTC ignores `weak`.
#define ROCSHMEM_DETAIL_GLOBAL(space) inline __attribute__((space, used))
#elif defined(ROCSHMEM_DETAIL_RTC)
#define ROCSHMEM_DETAIL_GLOBAL(space) __attribute__((space, weak, used, visibility("protected")))
#elif defined(ROCSHMEM_DETAIL_DEVICE_PASS)
#define ROCSHMEM_DETAIL_GLOBAL(space) __attribute__((space, weak, used, visibility("default")))
#elif defined(__HIP__)
// HIP knows a variable by the address of its shadow on the host. Were that not hidden, two shared
// objects would register one address, and the second would never be initialised.
#define ROCSHMEM_DETAIL_GLOBAL(space) __attribute__((space, weak, visibility("hidden")))
#else
#define ROCSHMEM_DETAIL_GLOBAL(space) __attribute__((weak, visibility("hidden")))
#endif

namespace rocshmem {

extern "C" {
/// The context of the device calls that take none.
ROCSHMEM_DETAIL_GLOBAL(device) rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT;
/// The version of the device state that this module was compiled to read.
ROCSHMEM_DETAIL_GLOBAL(constant) uint32_t rocshmemx_device_layout = detail::MODULE_LAYOUT;
ROCSHMEM_DETAIL_GLOBAL(constant) detail::HeapMap rocshmemx_heap_map;
}

/// Compares equal to a context that could not be created.
ROCSHMEM_DETAIL_GLOBAL(constant) rocshmem_ctx_t ROCSHMEM_CTX_INVALID;
/// The contexts of the pool, for kernels that choose one by index and never create any.
ROCSHMEM_DETAIL_GLOBAL(constant) rocshmem_ctx_t *rocshmem_ctx_array;

// NVRTC takes a cast for dynamic initialisation. Its modules get their teams with their context.
#ifdef __CUDACC_RTC__
#define ROCSHMEM_DETAIL_TEAM(handle) nullptr
#else
#define ROCSHMEM_DETAIL_TEAM(handle) reinterpret_cast<rocshmem_team_t>(handle)
#endif

namespace device {
extern "C" {
/// The team of every PE.
ROCSHMEM_DETAIL_GLOBAL(constant)
rocshmem_team_t ROCSHMEM_TEAM_WORLD = ROCSHMEM_DETAIL_TEAM(detail::WORLD_TEAM);
/// The team of the PEs whose memory the caller can map.
ROCSHMEM_DETAIL_GLOBAL(constant)
rocshmem_team_t ROCSHMEM_TEAM_SHARED = ROCSHMEM_DETAIL_TEAM(detail::SHARED_TEAM);
}
} // namespace device

} // namespace rocshmem

#else

// nvcc has no weak device variables, so each file has its own. Only outside every namespace does
// such a variable keep a name that `cuModuleGetGlobal` can find.
#define ROCSHMEM_DETAIL_GLOBAL(space) static __attribute__((space, used))

ROCSHMEM_DETAIL_GLOBAL(device) rocshmem::rocshmem_ctx_t ROCSHMEM_CTX_DEFAULT;
ROCSHMEM_DETAIL_GLOBAL(constant) uint32_t rocshmemx_device_layout = rocshmem::detail::MODULE_LAYOUT;
ROCSHMEM_DETAIL_GLOBAL(constant) rocshmem::detail::HeapMap rocshmemx_heap_map;
ROCSHMEM_DETAIL_GLOBAL(constant) rocshmem::rocshmem_ctx_t ROCSHMEM_CTX_INVALID;
ROCSHMEM_DETAIL_GLOBAL(constant) rocshmem::rocshmem_ctx_t *rocshmem_ctx_array;

// Host code sees these two names as well, so there they are plain variables of the same value.
#ifdef ROCSHMEM_DETAIL_DEVICE_PASS
#define ROCSHMEM_DETAIL_TEAM ROCSHMEM_DETAIL_GLOBAL(constant) rocshmem::rocshmem_team_t
#else
#define ROCSHMEM_DETAIL_TEAM static __attribute__((used)) rocshmem::rocshmem_team_t
#endif
ROCSHMEM_DETAIL_TEAM ROCSHMEM_TEAM_WORLD = (rocshmem::rocshmem_team_t)rocshmem::detail::WORLD_TEAM;
ROCSHMEM_DETAIL_TEAM ROCSHMEM_TEAM_SHARED =
    (rocshmem::rocshmem_team_t)rocshmem::detail::SHARED_TEAM;

namespace rocshmem {
using ::rocshmem_ctx_array;
using ::ROCSHMEM_CTX_DEFAULT;
using ::ROCSHMEM_CTX_INVALID;
namespace device {
using ::ROCSHMEM_TEAM_SHARED;
using ::ROCSHMEM_TEAM_WORLD;
} // namespace device
} // namespace rocshmem

#endif

#ifndef ROCSHMEM_DETAIL_DEVICE_PASS
// The functions are static because each must speak for its own file's variables.
namespace rocshmem::detail::enrolment {

void enrol(uint32_t layout, Resolver resolve) __asm__("rocshmemx_module_enrol");
void withdraw(Resolver resolve) __asm__("rocshmemx_module_withdraw");

#if defined(__CUDACC__)
int symbol_address(void **address, const void *symbol) __asm__("cudaGetSymbolAddress");
int take_error() __asm__("cudaGetLastError");
#elif defined(__HIP__)
int symbol_address(void **address, const void *symbol) __asm__("hipGetSymbolAddress");
int take_error() __asm__("hipGetLastError");
#else
static int symbol_address(void **address, void *symbol) {
  *address = symbol;
  return 0;
}
static int take_error() { return 0; }
#endif

// Only the module can ask: its GPU runtime may be a static library of its own.
static int resolve(void **addresses) {
  int status = symbol_address(&addresses[0], &ROCSHMEM_CTX_DEFAULT);
  if (status == 0)
    status = symbol_address(&addresses[1], &rocshmem_ctx_array);
  if (status == 0)
    status = symbol_address(&addresses[2], &rocshmemx_heap_map);
  if (status != 0 || symbol_address(&addresses[3], &device::ROCSHMEM_TEAM_SHARED) != 0) {
    addresses[3] = nullptr;
    take_error();
  }
#ifdef __CUDACC__
  device::ROCSHMEM_TEAM_SHARED = host::ROCSHMEM_TEAM_SHARED;
#endif
  return status;
}

static void on_unload() { withdraw(resolve); }

// `atexit` also covers `dlclose`, and runs ahead of the GPU runtime's own handler for the module.
static void enrol_file() {
#if defined(__HIP__) || defined(__CUDACC__)
  // Host code that names the device's default context reads its shadow, which no runtime fills.
  __builtin_memcpy(&ROCSHMEM_CTX_DEFAULT, &ROCSHMEM_HOST_CTX_DEFAULT, sizeof(rocshmem_ctx_t));
#endif
  enrol(MODULE_LAYOUT, resolve);
  atexit(on_unload);
}

#ifdef __CUDACC_RDC__
// With relocatable code, CUDA learns of a linked object's variables only as its last file starts.
// So the files make a list first, and that one enrols them all.
struct File {
  void (*enrol)();
  const File *next;
};
inline __attribute__((visibility("hidden"))) const File *files;
inline __attribute__((visibility("hidden"))) int files_to_start;

__attribute__((constructor(101))) static void list_file() {
  static const File file{enrol_file, files};
  files = &file;
  ++files_to_start;
}

static void on_load() {
  if (--files_to_start == 0)
    for (const File *file = files; file != nullptr; file = file->next)
      file->enrol();
}
#else
static void on_load() { enrol_file(); }
#endif

ROCSHMEM_DETAIL_ON_LOAD(on_load)

} // namespace rocshmem::detail::enrolment
#endif
