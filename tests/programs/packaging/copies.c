/* copies local|global|linked FIRST SECOND: three copies of the library, with a job each. */
#include "check.h"
#include "part.h"

#include <dlfcn.h>
#include <string.h>

enum { PARTS = 3 };

extern const struct part own;

int main(int argc, char **argv) {
  const struct part *parts[PARTS] = {&own, NULL, NULL};
  const char *names[PARTS] = {"own", "first", "second"};
  void *objects[PARTS];
  int me, mode = RTLD_NOW;

  CHECK(argc == 4);
  mode |= strcmp(argv[1], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
  mode |= strcmp(argv[1], "linked") == 0 ? RTLD_NOLOAD : 0;
  for (int i = 1; i < PARTS; i++) {
    CHECK((objects[i] = dlopen(argv[i + 1], mode)) != NULL);
    CHECK((parts[i] = dlsym(objects[i], names[i])) != NULL);
  }

  for (int started = 0; started < PARTS; started++) {
    CHECK(parts[started]->my_pe() == -1);
    parts[started]->init();
    for (int i = 0; i <= started; i++)
      parts[i]->round(PARTS * started + i);
  }
  me = own.my_pe();
  for (int ended = 0; ended < PARTS; ended++) {
    for (int i = ended; i < PARTS; i++) {
      CHECK(parts[i]->my_pe() == me);
      parts[i]->round(10 + PARTS * ended + i);
    }
    parts[ended]->finalize();
    CHECK(parts[ended]->my_pe() == -1);
    if (ended > 0)
      CHECK(dlclose(objects[ended]) == 0);
  }
  printf("PE %d passed\n", me);
  return 0;
}
