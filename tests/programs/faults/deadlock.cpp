// Jobs in which every PE waits, and which something ends late or nothing ever does.
#include "blocking.hpp"
#include "names.hpp"

#include <rocshmem/rocshmemx.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <mutex>
#include <string>
#include <unistd.h>

namespace {

// False without HIP.
bool call_back(gpu_stream_t stream, void (*callback)(void *), void *argument) {
  using Launch = int (*)(gpu_stream_t, void (*)(void *), void *);
  const auto launch = reinterpret_cast<Launch>(dlsym(RTLD_DEFAULT, "hipLaunchHostFunc"));
  CHECK(launch == nullptr || launch(stream, callback, argument) == 0);
  return launch != nullptr;
}

// Any callback leaves some return addresses behind, where the runtime's thread then waits.
[[gnu::noinline]] void fill_stack() {
  void *volatile words[1024];
  for (auto &word : words)
    word = __builtin_return_address(0);
}

void litter(void *has_run) {
  fill_stack();
  *static_cast<std::atomic<bool> *>(has_run) = true;
}

// Besides those of `block_in`, a place can be on another team of all PEs, a split that leaves the
// last PE out, an exit, a registration with or without a wait on the null stream before it, a
// second thread that waits for the stream, or `queued_` and a place that only finalize is to wait
// for.
void go_to(std::string_view place, uint64_t *words, rocshmem_team_t team, const Stream &stream) {
  constexpr std::string_view queued = "queued_";
  if (place == "team_barrier") {
    rocshmem_barrier(team);
  } else if (place == "stream_team_barrier") {
    rocshmem_barrier_on_stream(team, stream);
    stream.sync();
  } else if (place == "short_split") {
    rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, npes - 1, nullptr, 0, &team);
  } else if (place == "register" || place == "held_register") {
    void *memory = gpu_vmm_alloc(gpu_vmm_granularity());
    if (place == "held_register")
      queue_wait("stream_wait", words, nullptr);
    rocshmem_buffer_register_symmetric(memory, gpu_vmm_granularity());
  } else if (place == "thread_wait") {
    queue_wait("stream_wait", words, stream);
    const Background waiter([&] { stream.sync(); });
  } else if (place == "exit") {
    std::exit(0);
  } else if (place.find(queued) == 0) {
    queue_wait(place.substr(queued.size()), words, stream);
    rocshmem_finalize();
  } else {
    block_in(place, words);
  }
}

uint64_t *late_words;

void release() { rocshmem_uint64_atomic_set(late_words, WANTED, me); }

void release_in_handler(int) { __atomic_store_n(late_words, WANTED, __ATOMIC_RELEASE); }

// In bursts, to spare the machine.
void compute(int milliseconds) {
  using Clock = std::chrono::steady_clock;
  const auto end = Clock::now() + std::chrono::milliseconds(milliseconds);
  for (; Clock::now() < end; dawdle(45))
    for (const auto pause = Clock::now() + std::chrono::milliseconds(5); Clock::now() < pause;)
      continue;
}

// Until a child process ends.
void read_input(int milliseconds) {
  FILE *child = popen(("sleep " + std::to_string(milliseconds / 1000)).c_str(), "r");
  CHECK(child != nullptr && std::fgetc(child) == EOF && pclose(child) == 0);
}

} // namespace

// The runner checks the messages. With SUITE_RETURNS, errors return and each PE prints its own.
SCENARIO(deadlock) {
  const bool returns = std::atoi(setting("RETURNS")) != 0;
  rocshmemx_set_error_mode(returns ? ROCSHMEMX_ERRORS_RETURN : ROCSHMEMX_ERRORS_ABORT);
  rocshmem_init();
  uint64_t *words = make_words();
  rocshmem_team_t team;
  CHECK_EQ(rocshmem_team_split_strided(ROCSHMEM_TEAM_WORLD, 0, 1, npes, nullptr, 0, &team), 0);
  // As in a pool, a thread that only this one could give work.
  std::mutex work;
  work.lock();
  std::atomic<bool> has_started{false};
  const Background worker([&] {
    has_started = true;
    const std::lock_guard<std::mutex> taken(work);
  });
  // It selects its GPU first, which it must not do during an exit.
  while (!has_started)
    dawdle(1);
  {
    const Stream stream;
    std::atomic<bool> has_run{false};
    if (!gpu_is_host() && call_back(stream, litter, &has_run))
      while (!has_run)
        dawdle(1);
    rocshmem_barrier_all();
    alarm(std::atoi(setting("LIMIT")));
    go_to(own_place(), words, team, stream);
  }
  CHECK(returns);
  rocshmemx_error_t error;
  rocshmemx_last_error(&error);
  std::printf("kind %d for PE %d: %s\n", error.kind, error.pe, error.message);
  if (own_place() != "finalize" && own_place().find("queued_") != 0)
    rocshmem_finalize();
  work.unlock();
}

// Each PE waits in its place for a word. The last one's is set after SUITE_PAUSE milliseconds, by
// what SUITE_CAUSE names, and that PE then sets the others'.
SCENARIO(late) {
  rocshmem_init();
  uint64_t *words = late_words = make_words();
  const std::string_view cause = last() ? setting("CAUSE") : "";
  const int pause = std::atoi(setting("PAUSE"));
  {
    const Stream first, second;
    const Background helper([&] {
      if (cause == "second_thread" || cause == "input") {
        cause == "input" ? read_input(pause) : dawdle(pause);
        release();
      }
    });
    if (cause == "alarm") {
      std::signal(SIGALRM, release_in_handler);
      alarm(pause / 1000);
    } else if (cause == "outsider") {
      std::signal(SIGUSR1, release_in_handler);
      const std::string command = "(sleep " + std::to_string(pause / 1000) + "; kill -USR1 " +
                                  std::to_string(getpid()) + ") &";
      CHECK_EQ(std::system(command.c_str()), 0);
    } else if (cause == "kernel") {
      launch_late_setter(words, pause, second);
    } else if (cause == "working_block") {
      launch_working_block(words, pause, second);
    } else if (cause == "host_function" || cause == "bare_sleep") {
      // As a callback that ends with a sleep, which leaves no frame.
      const auto sleep = reinterpret_cast<void (*)(void *)>(dlsym(RTLD_DEFAULT, "usleep"));
      if (cause == "bare_sleep")
        CHECK(call_back(second, sleep, reinterpret_cast<void *>(size_t(pause) * 1000)));
      else
        gpu_stream_delay(second, pause);
      rocshmem_putmem_signal_on_stream(words + WAITED, words + 1, sizeof *words, words, WANTED,
                                       ROCSHMEM_SIGNAL_SET, me, second);
    }
    const bool is_on_host = own_place().find("wait") == 0;
    const bool waits_first = !is_on_host && !gpu_is_host();
    if (waits_first)
      queue_wait(own_place(), words, first);
    if (cause == "sleep" || cause == "computation") {
      cause == "sleep" ? dawdle(pause) : compute(pause);
      release();
    }
    // The search for a deadlock must not spoil it.
    const bool captures = is_on_host && !gpu_is_host() && !last();
    if (captures) {
      gpu_capture_begin(first, true);
      gpu_fill_on_stream(words + WAITED, 0, sizeof *words, first);
    }
    waits_first ? first.sync() : block_in(own_place(), words);
    if (captures)
      gpu_graph_destroy(gpu_capture_end(first));
    second.sync();
  }
  for (int pe = 0; last() && pe < me; pe++)
    rocshmem_uint64_atomic_set(words, WANTED, pe);
  CHECK_EQ(load(words), WANTED);
  rocshmem_barrier_all();
  rocshmem_finalize();
}
