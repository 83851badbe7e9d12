// The device, code objects and kernels.
#include "harness.hpp"

#include <algorithm>
#include <vector>

STANDIN_CASE(the_device_is_a_small_radeon) {
  hipDeviceProp_t device;
  OK(hipGetDeviceProperties(&device, 0));
  CHECK(std::string(device.gcnArchName) == "gfx1201");
  CHECK(device.warpSize == 32);
  CHECK(device.multiProcessorCount == 8 && !device.pageableMemoryAccess);
}

CASE(only_hip7_keeps_the_last_error) {
  GIVES(hipErrorInvalidDevice, hipSetDevice(99));
  OK(hipSetDevice(0));
  GIVES(is_hip7() ? hipErrorInvalidDevice : hipSuccess, hipGetLastError());
  OK(hipGetLastError());
}

STANDIN_CASE(there_may_be_no_device) {
  setenv("STANDIN_DEVICES", "0", 1);
  int count = 1;
  GIVES(hipErrorNoDevice, hipGetDeviceCount(&count));
  CHECK(count == 0);
  GIVES(hipErrorNoDevice, hipInit(0));
}

static hipError_t find_parents_device(hipError_t expected) {
  char bus[32];
  int device;
  OK(hipDeviceGetPCIBusId(bus, sizeof bus, 0));
  CHECK(status_of([&] { GIVES(expected, hipDeviceGetByPCIBusId(&device, bus)); }) == 0);
  return hipDeviceGetByPCIBusId(&device, bus);
}

STANDIN_CASE(each_process_has_its_own_device) { OK(find_parents_device(hipErrorInvalidValue)); }

STANDIN_CASE(processes_can_share_a_device) {
  setenv("STANDIN_SHARED_DEVICE", "1", 1);
  OK(find_parents_device(hipSuccess));
}

STANDIN_CASE(a_code_object_must_fit_the_device) {
  setenv("STANDIN_ARCH", "gfx90a", 1);
  hipModule_t loaded;
  GIVES(hipErrorNoBinaryForGpu, hipModuleLoadData(&loaded, code_object().data()));
}

CASE(text_is_no_code_object) {
  hipModule_t loaded;
  GIVES(hipErrorInvalidImage, hipModuleLoadData(&loaded, ".version 8.0"));
}

CASE(a_module_has_the_symbols_of_its_code_object) {
  void *table;
  size_t size;
  uint32_t values[3];
  hipFunction_t function;
  OK(hipModuleGetGlobal(&table, &size, module(), "selftest_table"));
  OK(hipMemcpy(values, table, sizeof values, hipMemcpyDefault));
  CHECK(size == sizeof values && values[0] == 7 && values[2] == 9);
  GIVES(hipErrorNotFound, hipModuleGetGlobal(&table, &size, module(), "absent"));
  GIVES(hipErrorNotFound, hipModuleGetFunction(&function, module(), "selftest_table"));
  OK(hipModuleUnload(module()));
  GIVES(hipErrorNotFound, hipModuleGetFunction(&function, module(), "selftest_relay"));
}

CASE(bad_launches_are_refused) {
  GIVES(hipErrorInvalidConfiguration, launch("selftest_append", 0, 1, nullptr, {}));
  GIVES(hipErrorInvalidConfiguration, launch("selftest_append", 1, 0, nullptr, {}));
  GIVES(hipErrorInvalidValue, launch("selftest_append", 1, 1025, nullptr, {}));
  GIVES(hipErrorInvalidConfiguration, launch("selftest_append", 1 << 22, 1024, nullptr, {}));
}

STANDIN_CASE(every_thread_runs_once_and_out_of_order) {
  constexpr uint32_t blocks = 5, threads = 100, total = blocks * threads;
  uint32_t *list = pinned_zeros(1 + total);
  OK(launch("selftest_append", blocks, threads, nullptr, {list, 0}));
  OK(hipDeviceSynchronize());
  std::vector<uint32_t> order(list + 1, list + 1 + total);
  CHECK(list[0] == total && !std::is_sorted(order.begin(), order.begin() + threads));
  std::sort(order.begin(), order.end());
  for (uint32_t i = 0; i < total; ++i)
    CHECK(order[i] == i);
}

CASE(the_blocks_of_a_cooperative_launch_run_together) {
  hipFunction_t function;
  OK(hipModuleGetFunction(&function, module(), "selftest_meet"));
  Probe args{pinned_zeros(), 2};
  void *parameters[] = {&args};
  const auto launch = [&](unsigned blocks) {
    return hipModuleLaunchCooperativeKernel(function, blocks, 1, 1, 1, 1, 1, 0, nullptr,
                                            parameters);
  };
  GIVES(hipErrorCooperativeLaunchTooLarge, launch(1 << 20));
  OK(launch(args.value));
  OK(hipDeviceSynchronize());
  CHECK(*args.data == args.value);
}

CASE(a_barrier_orders_shared_memory) {
  constexpr uint32_t blocks = 3, threads = 1024;
  uint32_t *out = pinned_zeros(blocks * threads);
  OK(launch("selftest_mirror", blocks, threads, nullptr, {out, 40}));
  OK(hipDeviceSynchronize());
  for (uint32_t i = 0; i < blocks * threads; ++i)
    CHECK(out[i] == 40 + i / threads + (threads - 1 - i % threads));
}

STANDIN_CASE(a_spinning_thread_lets_the_others_run) {
  uint32_t *turn = pinned_zeros();
  OK(launch("selftest_relay", 1, 256, nullptr, {turn, 0}));
  OK(hipDeviceSynchronize());
  CHECK(*turn == 256);
}

STANDIN_CASE(exit_does_not_wait_for_kernels) {
  Gate never(nullptr);
  usleep(10000);
  std::exit(0);
}
