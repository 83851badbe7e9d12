/* rocprofiler's registry with a tool behind it, which prints each put with a signal and passes it
 * on. SUITE_STATUS is the registry's answer, and only 0 gives the tool the table. */
#include <rocshmem/api_trace.h>

#include <stdio.h>
#include <stdlib.h>

static putmem_signal_on_stream_fn_t original;

static void traced(void *dest, const void *source, size_t bytes, uint64_t *word, uint64_t signal,
                   int op, int pe, rocshmem_stream_t stream) {
  printf("tool: signal %d after %zu bytes to %d\n", (int)signal, bytes, pe);
  original(dest, source, bytes, word, signal, op, pe, stream);
}

int rocprofiler_register_library_api_table(const char *name, uint32_t (*import)(void),
                                           uint32_t version, void **tables, uint64_t count,
                                           uint64_t *handle) {
  rocshmemApiFuncTable *table = tables[0];
  const int status = atoi(getenv("SUITE_STATUS"));
  if (count != 1 || import() != version || table->size != sizeof *table)
    abort();
  printf("tool: %s %u\n", name, version);
  *handle = 1;
  if (status == 0) {
    original = table->putmem_signal_on_stream_fn;
    table->putmem_signal_on_stream_fn = traced;
  }
  return status;
}
