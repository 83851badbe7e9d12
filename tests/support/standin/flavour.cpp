// All that differs between the two builds of the stand-in.
#include "runtime/api.hpp"

namespace standin {

#if STANDIN_HIP_MAJOR == 6
const Flavour flavour{60443484, "gfx942", false, false, false};
#else
const Flavour flavour{70226015, "gfx1201", true, true, true};
#endif

} // namespace standin
