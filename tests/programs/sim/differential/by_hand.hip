// Checks of what random kernels cannot reach. The argument names a group.
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

#include "atomics.hpp"
#include "buffers.hpp"
#include "builtins.hpp"
#include "lanes.hpp"
#include "math.hpp"
#include "refusals.hpp"

// The runner compares the two sets of lines.
static void printing() {
  const auto print = [](int t) {
    const u32 n = word(t);
    return t % 5 ? 0
                 : printf("thread %03d %s %llx %.3f %c\n", t, "says", n * 77ull, n / 7.0,
                          'a' + t % 26);
  };
  on_gpu<int>(print);
  for (int t = 0; t < THREADS; t++)
    print(t);
}

constexpr int ROUNDS = 3, BLOCK = 2 * LANES;

// In each round, every thread takes over a word from a thread of another block.
static __global__ void pass_round(u32 *words) {
  const auto grid = cooperative_groups::this_grid();
  const int t = grid.thread_rank();
  u32 held = word(t);
  for (int round = 0; round < ROUNDS; round++) {
    words[t] = held;
    grid.sync();
    held = words[(t + BLOCK + 1) % THREADS];
    grid.sync();
  }
  words[t] = held;
}

static void grid() {
  u32 *words;
  must(hipMalloc(&words, THREADS * sizeof *words));
  void *arguments[] = {&words};
  must(hipLaunchCooperativeKernel(pass_round, THREADS / BLOCK, BLOCK, arguments, 0, nullptr));
  COMPARE(words[t], word((t + ROUNDS * (BLOCK + 1)) % THREADS));
}

int main(int, char **arguments) {
  const std::pair<std::string, void (*)()> groups[] = {
      {"atomics", atomics}, {"buffers", buffers}, {"builtins", builtins}, {"grid", grid},
      {"lanes", lanes},     {"math", math},       {"printing", printing}};
  for (const auto &[name, check] : groups)
    if (name == arguments[1]) {
      check();
      return mismatches != 0 || puts("all agree") < 0;
    }
  refusal(arguments[1]);
  return 2;
}
