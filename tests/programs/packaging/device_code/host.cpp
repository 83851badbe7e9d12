// C++ even where the other files are HIP, so that its compiler may know no GPU flag.
static_assert(__cplusplus >= 201703, "the target should ask for C++17");
