// When a module's kernels may communicate. SUITE_MODULE is built from module/kernel.hip.
#include "route.hpp"

namespace {

KERNEL void greet(int *slot, int salt) {
  const int me = rocshmem_my_pe();
  rocshmem_int_p(slot, me + salt, (me + 1) % rocshmem_n_pes());
  rocshmem_barrier_all();
}

void greet_and_check(int salt) {
  const Buffer slot(sizeof(int));
  run(greet, 1, {1}, slot.at<int>(), salt);
  CHECK_EQ(load(slot.at<int>()), left() + salt);
}

void expect_a_trap() {
  std::puts("expect");
  run(greet, 1, {1}, static_cast<int *>(gpu_malloc(sizeof(int))), 0);
  std::puts("survived");
}

void launch_loaded(void *module, int *slot, int salt, gpu_stream_t stream) {
  void *arguments[] = {&slot, &salt};
  gpu_module_launch(module, "greet", arguments, stream);
}

int initialise(void *module, gpu_stream_t stream) {
  return rocshmem_hipmodule_init(static_cast<hipModule_t>(module), stream);
}

// The stand-in has a module's variables, but cannot run its code.
#ifdef ROCSHMEM_DEVICE_ON_CPU
constexpr bool LOADED_KERNELS_RUN = false;
#else
constexpr bool LOADED_KERNELS_RUN = true;
#endif

} // namespace

CASE(module, a_loaded_one_is_initialised_under_capture) {
  void *module = gpu_module_load(setting("MODULE"));
  auto *ctx = static_cast<rocshmem_ctx_t *>(gpu_module_global(module, "ROCSHMEM_CTX_DEFAULT"));
  const Buffer slot(sizeof(int));
  const Stream stream;
  gpu_capture_begin(stream, true);
  CHECK_EQ(initialise(module, stream), 0);
  if (LOADED_KERNELS_RUN)
    launch_loaded(module, slot.at<int>(), 100, stream);
  void *graph = gpu_capture_end(stream);

  for (int replay = 0; replay < 3; replay++) {
    CHECK_EQ(load(ctx).ctx_opaque, 0);
    gpu_graph_launch(graph, stream);
    stream.sync();
    CHECK_EQ(load(ctx).ctx_opaque, rocshmem_get_device_ctx());
    if (LOADED_KERNELS_RUN)
      CHECK_EQ(load(slot.at<int>()), left() + 100);
    store(ctx, rocshmem_ctx_t{});
    store(slot.at<int>(), 0);
    rocshmem_barrier_all();
  }
  gpu_graph_destroy(graph);
}

CASE(module, a_loaded_one_of_another_layout_is_refused) {
  void *module = gpu_module_load(setting("MODULE"));
  store(static_cast<uint32_t *>(gpu_module_global(module, "rocshmemx_device_layout")), 9876u);
  const Stream stream;
  CHECK_EQ(initialise(module, stream), 1);
  stream.sync();
  CHECK_EQ(load(static_cast<void **>(gpu_module_global(module, "ROCSHMEM_CTX_DEFAULT"))), 0);
}

SCENARIO(kernels_after_a_second_init) {
  for (int salt : {100, 200}) {
    rocshmem_init();
    greet_and_check(salt);
    rocshmem_finalize();
  }
}

SCENARIO(kernel_before_init) { expect_a_trap(); }

SCENARIO(kernel_after_finalize) {
  rocshmem_init();
  greet_and_check(100);
  rocshmem_finalize();
  expect_a_trap();
}

SCENARIO(loaded_module_not_initialised) {
  rocshmem_init();
  const Buffer slot(sizeof(int));
  std::puts("expect");
  launch_loaded(gpu_module_load(setting("MODULE")), slot.at<int>(), 0, nullptr);
  gpu_stream_sync(nullptr);
  std::puts("survived");
}

void enrol(uint32_t layout, int (*resolve)(void **)) __asm__("rocshmemx_module_enrol");

SCENARIO(linked_module_of_another_layout) {
  enrol(9876, [](void **) { return 1; });
  rocshmem_init();
}
