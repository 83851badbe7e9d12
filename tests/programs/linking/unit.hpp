// What each file of device code offers to main.cpp, whichever object it is linked into.
#pragma once

struct Unit {
  // Device addresses, from the file's own GPU runtime.
  void *(*default_context)();
  void *(*context_array)();
  // Runs a kernel that adds `value` to `total` on the next PE.
  void (*add_to_next)(long *total, long value);
};

extern "C" void announce(const Unit *unit);
