// Stands for a C++ extension in a Python process. The tests call it through ctypes.
#include <rocshmem/rocshmem.hpp>

using namespace rocshmem;

extern "C" {
void start() { rocshmem_init(); }
int my_pe() { return rocshmem_my_pe(); }
void put(long *dest, long value, int pe) { rocshmem_long_p(dest, value, pe); }
}
