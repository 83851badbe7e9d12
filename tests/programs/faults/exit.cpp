// A PE calls exit while its GPU still has work. HIP waits for that when it unregisters a module.
#include "blocking.hpp"
#include "names.hpp"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <unistd.h>

namespace {

// A library that has kernels, and knows nothing of rocSHMEM.
void load_library_if(std::string_view when) {
  if (when == setting("LOAD"))
    CHECK(dlopen(setting("LIBRARY"), RTLD_NOW) != nullptr);
}

} // namespace

SCENARIO(exit_while_waiting) {
  load_library_if("before_init");
  rocshmem_init();
  load_library_if("after_init");
  uint64_t *words = make_words(), *sent = words + WAITED;
  const auto leave = [] { std::exit(std::atoi(setting("STATUS"))); };
  if (last()) {
    const gpu_stream_t stream = gpu_stream_create();
    queue_wait(setting("PLACE"), words, stream);
    rocshmem_putmem_signal_on_stream(words, words, 0, sent, 1, ROCSHMEM_SIGNAL_SET, 0, stream);
    const pid_t process = getpid();
    post("leaver", Bytes((const uint8_t *)&process, (const uint8_t *)(&process + 1)));
    std::printf("unflushed");
    if (std::getenv("SUITE_ON_ANOTHER_THREAD"))
      Background{leave};
    leave();
  }
  pid_t leaver;
  std::memcpy(&leaver, await_post("leaver").data(), sizeof leaver);
  while (kill(leaver, 0) == 0)
    dawdle();
  // What was queued behind the wait has never run.
  CHECK_EQ(load(sent), 0);
  leave();
}

// The last PE's kernel waits for longer than it may after a failure.
SCENARIO(exit_handler_finalizes) {
  rocshmem_init();
  if (!last())
    dawdle(3000);
  rocshmem_barrier_all_on_stream(gpu_stream_create());
  std::atexit([] {
    rocshmem_finalize();
    std::puts("finalized");
  });
}

// The runner wants a job whose program has device code.
SCENARIO(with_device_code) {
  rocshmem_init();
  exercise();
  rocshmem_finalize();
}
