// TransformerEngine has only `include/rocshmem` on its path. This lets it use the harness.
#include <rocshmem.hpp>
