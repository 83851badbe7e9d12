/* Loads clients as an interpreter does, and runs a scenario of each at once. It links no rocSHMEM.
 * Its arguments: LIBRARY SCENARIO [LIBRARY SCENARIO]. */
#include "check.h"

#include <dlfcn.h>
#include <pthread.h>

typedef struct {
  int (*main)(int, char **);
  char *arguments[3];
  pthread_t thread;
} Client;

static void *run(void *argument) {
  Client *client = argument;
  CHECK(client->main(2, client->arguments) == 0);
  return NULL;
}

int main(int argc, char **argv) {
  Client clients[2] = {0};
  const int count = argc / 2;
  CHECK(argc == 3 || argc == 5);
  for (int i = 0; i < count; i++) {
    clients[i].arguments[0] = argv[2 * i + 1];
    clients[i].arguments[1] = argv[2 * i + 2];
    void *library = dlopen(argv[2 * i + 1], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL)
      fprintf(stderr, "%s\n", dlerror());
    CHECK(library != NULL);
    *(void **)&clients[i].main = dlsym(library, "main");
  }
  for (int i = 0; i < count; i++)
    CHECK(pthread_create(&clients[i].thread, NULL, run, &clients[i]) == 0);
  for (int i = 0; i < count; i++)
    CHECK(pthread_join(clients[i].thread, NULL) == 0);
  return 0;
}
