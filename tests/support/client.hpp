// What the imitations of rocSHMEM's clients share. Each file of them is a module of its own.
#pragma once

#include "device.hpp"

#include <string>

// Every rank makes an id, and all take that of the job's rank 0.
inline rocshmem_uniqueid_t agree_on_id(const std::string &job) {
  rocshmem_uniqueid_t id;
  CHECK_EQ(rocshmem_get_uniqueid(&id), rocshmem::ROCSHMEM_SUCCESS);
  CHECK_EQ(id.size(), 128);
  if (me == 0)
    post(job.c_str(), Bytes(id.data(), id.data() + id.size()));
  std::memcpy(&id, await_post(job.c_str()).data(), sizeof id);
  return id;
}

#ifdef __HIP__
// The stand-in has the variables of a program that hipcc built, but cannot run its kernels.
template <class T> static T device_value(const T &variable) {
  T value;
  CHECK_EQ(hipMemcpyFromSymbol(&value, static_cast<const void *>(&variable), sizeof value), 0);
  return value;
}
#endif

// Init must reach the device variables of the calling module, however the library was linked.
static inline void check_module() {
  CHECK(rocshmem_get_device_ctx() != nullptr);
#if defined(__HIP__) && !defined(__HIP_DEVICE_COMPILE__) && !defined(RCCL_DEVICE_LINKER)
  CHECK_EQ(device_value(ROCSHMEM_CTX_DEFAULT).ctx_opaque, rocshmem_get_device_ctx());
#endif
}

static inline void join(const std::string &job = "job") {
  rocshmem_uniqueid_t id = agree_on_id(job);
  rocshmem_init_attr_t attr;
  std::memset(&attr, BLANK, sizeof attr); // Clients leave it uninitialised.
  CHECK_EQ(rocshmem_set_attr_uniqueid_args(me, npes, &id, &attr), 0);
  CHECK_EQ(rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attr), 0);
  CHECK(rocshmem_my_pe() == me && rocshmem_n_pes() == npes);
  check_module();
}

// Runs a job beside another in the same process, which `loader.c` starts in a second library.
static inline void share_the_process(const std::string &own, const std::string &other) {
  const std::string process = std::to_string(me);
  if (own < other)
    me = npes - 1 - me;
  join(own);
  void *const context = rocshmem_get_device_ctx();
  const auto *bits = reinterpret_cast<const uint8_t *>(&context);
  post((own + process).c_str(), Bytes(bits, bits + sizeof context));
  CHECK(await_post((other + process).c_str()) != Bytes(bits, bits + sizeof context));
  check_module();
  exercise();

  // One library ends its job, and the other goes on.
  if (own > other) {
    await_post((other + " ended " + process).c_str());
    check_module();
    exercise();
  }
  rocshmem_finalize();
  post((own + " ended " + process).c_str());
}
