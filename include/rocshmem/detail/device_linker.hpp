// In place of module.hpp in the host's half of a file, under RCCL's device linker. Every file is
// then compiled with --offload-host-only, and only those with kernels are given the device code,
// which no macro says. So the variables are only declared, and a file registers them itself as it
// loads, if it finds that the compiler registered device code for it. Part of rocshmem_common.hpp.
#pragma once

#include "enrolment.hpp"
#include "host_only.hpp"

// The compiler's description of the device code is local to the file, and absent without kernels.
__asm__(".weakref rocshmemx_wrapper_or_null, __hip_fatbin_wrapper\n"
        ".pushsection .data.rel.ro, \"aw\"\n"
        ".balign 8\n"
        "rocshmemx_own_wrapper: .quad rocshmemx_wrapper_or_null\n"
        ".popsection");

// The functions are static because each must speak for its own file's device code.
namespace rocshmem::detail::enrolment {

extern __attribute__((visibility("hidden")))
const void *const own_wrapper __asm__("rocshmemx_own_wrapper");

// Weak, since RCCL's host tests link neither the library nor HIP.
__attribute__((weakref("rocshmemx_module_enrol"))) static void enrol(uint32_t layout, Resolver);
__attribute__((weakref("rocshmemx_module_withdraw"))) static void withdraw(Resolver);
__attribute__((weakref("hipGetSymbolAddress"))) static int symbol_address(void **, const void *);
__attribute__((weakref("hipGetLastError"))) static int take_error();
// For code that it knows, HIP only returns the handle again.
__attribute__((weakref("__hipRegisterFatBinary"))) static void *register_code(const void *wrapper);
__attribute__((weakref("__hipRegisterVar"))) static void
register_variable(void *handle, const void *shadow, const char *host_name, const char *name,
                  int is_extern, size_t bytes, int is_constant, int is_global);

struct Variable {
  const char *name;
  size_t bytes;
  bool is_constant;
};

// In the order of a `Resolver`. HIP knows each by its address here.
static const Variable variables[] = {{"ROCSHMEM_CTX_DEFAULT", sizeof(rocshmem_ctx_t), false},
                                     {"_ZN8rocshmem18rocshmem_ctx_arrayE", sizeof(void *), true},
                                     {"rocshmemx_heap_map", sizeof(HeapMap), true},
                                     {"ROCSHMEM_TEAM_SHARED", sizeof(rocshmem_team_t), true}};

static int resolve(void **addresses) {
  for (const Variable &variable : variables)
    if (const int status = symbol_address(addresses++, &variable)) {
      take_error();
      return status;
    }
  return 0;
}

// Files may share their device code, and then the first enrols it for all.
struct Module {
  void *handle;
  Resolver resolve;
  const Module *next;
};
inline __attribute__((visibility("hidden"))) const Module *modules;
static const Module *own_module;

// Whichever file unloads first takes the shared code away.
static void on_unload() { withdraw(own_module->resolve); }

static void on_load() {
  if (own_wrapper == nullptr || enrol == nullptr)
    return;
  void *const handle = register_code(own_wrapper);
  own_module = modules;
  while (own_module != nullptr && own_module->handle != handle)
    own_module = own_module->next;
  if (own_module == nullptr) {
    static Module module;
    module = {handle, resolve, modules};
    own_module = modules = &module;
    for (const Variable &it : variables)
      register_variable(handle, &it, it.name, it.name, 0, it.bytes, it.is_constant, 0);
    enrol(MODULE_LAYOUT, resolve);
  }
  atexit(on_unload);
}

ROCSHMEM_DETAIL_ON_LOAD(on_load)

} // namespace rocshmem::detail::enrolment
