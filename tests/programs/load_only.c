/* Loading the library must do nothing: no thread, no other library, no open file. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <dirent.h>
#include <dlfcn.h>
#include <string.h>

static int entries(const char *path) {
  DIR *folder = opendir(path);
  int count = 0;
  CHECK(folder != NULL);
  while (readdir(folder) != NULL)
    count++;
  closedir(folder);
  return count;
}

int main(int argc, char **argv) {
  const int threads = entries("/proc/self/task"), files = entries("/proc/self/fd");
  char line[4096];
  CHECK(argc == 2);
  void *library = dlopen(argv[1], RTLD_NOW);
  CHECK(library != NULL && dlsym(library, "rocshmem_init") != NULL);
  CHECK(entries("/proc/self/task") == threads && entries("/proc/self/fd") == files);

  FILE *maps = fopen("/proc/self/maps", "r");
  CHECK(maps != NULL);
  while (fgets(line, sizeof line, maps) != NULL)
    CHECK(!strstr(line, "libamdhip64") && !strstr(line, "libcuda") && !strstr(line, "libmpi"));
  CHECK(dlclose(library) == 0);
  return 0;
}
