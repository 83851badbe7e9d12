/* Uses the library as Mojo does: no header, and plain C names looked up at run time. */
#include "check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>

typedef struct {
  int32_t rank, size;
  uint8_t id[128];
  void *communicator;
} Attributes;

static void *library;

static void *find(const char *name) {
  void *function = dlsym(library, name);
  CHECK(function != NULL);
  return function;
}

#define CALL(result, name, parameters) ((result(*) parameters)find("rocshmem_" #name))

/* Its usual start makes each thread a PE. */
static void *join_as_another_pe(void *status) {
  Attributes attributes;
  uint8_t id[128];
  const int size = CALL(int, n_pes, (void))(), rank = (CALL(int, my_pe, (void))() + 1) % size;
  CHECK(CALL(int, get_uniqueid, (void *))(id) == 0);
  CHECK(CALL(int, set_attr_uniqueid_args, (int, int, void *, void *))(rank, size, id,
                                                                      &attributes) == 0);
  CHECK(sizeof attributes == 144 && attributes.rank == rank && attributes.size == size);
  *(int *)status = CALL(int, init_attr, (unsigned, void *))(1, &attributes);
  return NULL;
}

int main(void) {
  library = dlopen("librocshmem_host.so", RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
  CHECK(library != NULL);
  CALL(void, init, (void))();
  const int me = CALL(int, my_pe, (void))(), size = CALL(int, n_pes, (void))();

  pthread_t thread;
  int status = 0;
  CHECK(pthread_create(&thread, NULL, join_as_another_pe, &status) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && status != 0);

  double *word = CALL(void *, calloc, (size_t, size_t))(1, sizeof *word);
  CALL(void, double_p, (double *, double, int))(word, me + 0.5, (me + 1) % size);
  CALL(void, barrier_all_on_stream, (void *))(NULL);
  CALL(void, sync_all, (void))();
  CHECK(*word == (me + size - 1) % size + 0.5);
  CALL(void, free, (void *))(word);
  CALL(void, finalize, (void))();
  printf("PE %d passed\n", me);
  return 0;
}
