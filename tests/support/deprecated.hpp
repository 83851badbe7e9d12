// For files that test deprecated calls.
#pragma once

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#ifdef __CUDACC__
#pragma nv_diag_suppress 1215, 1444
#endif
