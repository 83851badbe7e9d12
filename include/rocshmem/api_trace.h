/* The table through which a profiler intercepts the stream calls. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "gpu_handles.h"

#define ROCSHMEM_API_TRACE_VERSION_MAJOR 0
#define ROCSHMEM_API_TRACE_VERSION_PATCH 8

/* C99 forbids repeating a typedef, and C++ programs may be using rocshmem.hpp. */
#ifdef __cplusplus
typedef uint64_t *rocshmem_team_t;
extern "C" {
#else
#include "rocshmem.h"
#endif

/* Each has the type of the function that it names, with `rocshmem_` in front. */
typedef void (*barrier_all_on_stream_fn_t)(rocshmem_stream_t);
typedef void (*quiet_on_stream_fn_t)(rocshmem_stream_t);
typedef void (*sync_all_on_stream_fn_t)(rocshmem_stream_t);
typedef void (*alltoallmem_on_stream_fn_t)(rocshmem_team_t, void *, const void *, size_t,
                                           rocshmem_stream_t);
typedef void (*broadcastmem_on_stream_fn_t)(rocshmem_team_t, void *, const void *, size_t, int,
                                            rocshmem_stream_t);
typedef void (*getmem_on_stream_fn_t)(void *, const void *, size_t, int, rocshmem_stream_t);
typedef void (*putmem_on_stream_fn_t)(void *, const void *, size_t, int, rocshmem_stream_t);
typedef void (*putmem_signal_on_stream_fn_t)(void *, const void *, size_t, uint64_t *, uint64_t,
                                             int, int, rocshmem_stream_t);
typedef void (*signal_wait_until_on_stream_fn_t)(uint64_t *, int, uint64_t, rocshmem_stream_t);
typedef void (*signal_add_on_stream_fn_t)(uint64_t *, uint64_t, int, rocshmem_stream_t);
typedef void (*signal_set_on_stream_fn_t)(uint64_t *, uint64_t, int, rocshmem_stream_t);

/** Profilers depend on the offsets, so the table only ever grows at its end. */
typedef struct rocshmemApiFuncTable {
  uint64_t size; /**< Of the whole table, in bytes. */
  barrier_all_on_stream_fn_t barrier_all_on_stream_fn;
  quiet_on_stream_fn_t quiet_on_stream_fn;
  sync_all_on_stream_fn_t sync_all_on_stream_fn;
  alltoallmem_on_stream_fn_t alltoallmem_on_stream_fn;
  broadcastmem_on_stream_fn_t broadcastmem_on_stream_fn;
  getmem_on_stream_fn_t getmem_on_stream_fn;
  putmem_on_stream_fn_t putmem_on_stream_fn;
  putmem_signal_on_stream_fn_t putmem_signal_on_stream_fn;
  signal_wait_until_on_stream_fn_t signal_wait_until_on_stream_fn;
  signal_add_on_stream_fn_t signal_add_on_stream_fn;
  signal_set_on_stream_fn_t signal_set_on_stream_fn;
} rocshmemApiFuncTable;

/** Returns the library's table. Works before init. */
const rocshmemApiFuncTable *RocshmemGetFunctionTable(void);

/** The version under which the table is registered with rocprofiler: 30900 for 3.9.0. */
uint32_t rocprofiler_register_import_rocshmem(void);

#ifdef __cplusplus
}
#endif
