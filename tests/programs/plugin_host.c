/* Loads a plugin as Python loads a module, with its symbols kept to itself, and runs a scenario. */
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
  CHECK(argc == 3);
  void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  CHECK(plugin != NULL);
  int (*scenario)(const char *) = (int (*)(const char *))dlsym(plugin, "scenario");
  CHECK(scenario != NULL);
  return scenario(argv[2]);
}
