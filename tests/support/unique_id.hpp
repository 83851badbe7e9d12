// Init by a unique id, which travels through the job's folder.
#pragma once

#include "harness.hpp"
#include "names.hpp"

inline rocshmem_uniqueid_t shared_id(const char *name, int maker) {
  rocshmem_uniqueid_t id;
  // Clients make an id on every rank and throw most away.
  CHECK_EQ(rocshmem_get_uniqueid(&id), 0);
  if (me == maker)
    post(name, Bytes(id.begin(), id.end()));
  const Bytes bytes = await_post(name);
  CHECK_EQ(bytes.size(), id.size());
  std::memcpy(id.data(), bytes.data(), id.size());
  return id;
}

inline int init_by_id(rocshmem_uniqueid_t id, int rank, int size) {
  rocshmem_init_attr_t attr;
  CHECK_EQ(rocshmem_set_attr_uniqueid_args(rank, size, &id, &attr), 0);
  return rocshmem_init_attr(ROCSHMEM_INIT_WITH_UNIQUEID, &attr);
}
