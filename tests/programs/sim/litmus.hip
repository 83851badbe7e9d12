// One block stores a word and then a flag, and another waits for the flag and loads the word.
//
//   litmus coarse|fine|uncached same|peer WRITER'S_STEPS READER'S_STEPS
//
// The steps are instructions, so that the compiler adds no fence. The word is on the reader's GPU.
// It prints in how many rounds the reader saw an old value.
#include "must.hpp"

#include <map>
#include <sstream>
#include <string>

enum Step {
  End,
  Plain,
  Through,
  Atomic,
  Scalar,
  NonTemporal,
  WriteBack,
  WriteBackGpu,
  Wait,
  Drop,
  DropGpu
};

struct Steps {
  Step each[5];
};

#ifdef __gfx90a__
#define LOAD_SCOPE " glc"
#define NON_TEMPORAL " glc slc"
#define STORE_SCOPE ""
#define ATOMIC_SCOPE ""
#define SYSTEM_WRITE_BACK "buffer_wbl2"
#define GPU_WRITE_BACK ""
#define SYSTEM_DROP "buffer_invl2\nbuffer_wbinvl1_vol"
#define GPU_DROP "buffer_wbinvl1_vol"
#else
#define LOAD_SCOPE " sc0 sc1"
#define NON_TEMPORAL " nt"
#define STORE_SCOPE " sc0 sc1"
#define ATOMIC_SCOPE " sc1"
#define SYSTEM_WRITE_BACK "buffer_wbl2 sc0 sc1"
#define GPU_WRITE_BACK "buffer_wbl2 sc1"
#define SYSTEM_DROP "buffer_inv sc0 sc1"
#define GPU_DROP "buffer_inv sc1"
#endif

#define STORE(instruction, scope, word, value)                                                     \
  asm volatile(instruction " %0, %1, off" scope ::"v"(word), "v"(value) : "memory")
#define LOAD(scope, word, value)                                                                   \
  asm volatile("global_load_dword %0, %1, off" scope "\ns_waitcnt vmcnt(0)"                        \
               : "=v"(value)                                                                       \
               : "v"(word)                                                                         \
               : "memory")

constexpr unsigned ROUNDS = 40;

struct Words {
  unsigned *data, *flag, *answer, *stale;
};

__device__ void await(const unsigned *word, unsigned round) {
  for (unsigned seen = 0; seen != round; __builtin_amdgcn_s_sleep(1))
    LOAD(LOAD_SCOPE, word, seen);
}

// Returns what it has loaded, if anything.
__device__ __forceinline__ unsigned take(Steps steps, bool writes, unsigned *data, unsigned round) {
  unsigned seen = 0;
#pragma unroll
  for (const Step step : steps.each) {
    if (step == Plain && writes)
      STORE("global_store_dword", "", data, round);
    else if (step == Through && writes)
      STORE("global_store_dword", STORE_SCOPE, data, round);
    else if (step == Atomic)
      STORE("global_atomic_swap", ATOMIC_SCOPE, data, round);
    else if (step == Plain)
      LOAD("", data, seen);
    else if (step == Through)
      LOAD(LOAD_SCOPE, data, seen);
    else if (step == NonTemporal)
      LOAD(NON_TEMPORAL, data, seen);
    else if (step == Scalar)
      asm volatile("s_load_dword %0, %1, 0\ns_waitcnt lgkmcnt(0)" : "=s"(seen) : "s"(data));
    else if (step == WriteBack)
      asm volatile(SYSTEM_WRITE_BACK);
    else if (step == WriteBackGpu)
      asm volatile(GPU_WRITE_BACK);
    else if (step == Wait)
      asm volatile("s_waitcnt vmcnt(0)");
    else if (step == Drop)
      asm volatile(SYSTEM_DROP);
    else if (step == DropGpu)
      asm volatile(GPU_DROP);
  }
  return seen;
}

__global__ void writer(Steps steps, Words words) {
  for (unsigned round = 1; round <= ROUNDS; round++) {
    take(steps, true, words.data, round);
    STORE("global_store_dword", STORE_SCOPE, words.flag, round);
    await(words.answer, round);
  }
}

__global__ void reader(Steps steps, Words words) {
  unsigned stale = 0;
  for (unsigned round = 1; round <= ROUNDS; round++) {
    await(words.flag, round);
    stale += take(steps, false, words.data, round) != round;
    STORE("global_store_dword", STORE_SCOPE, words.answer, round);
  }
  *words.stale = stale;
}

Steps parse(const char *text) {
  const std::map<std::string, Step> names{{"plain", Plain},
                                          {"through", Through},
                                          {"atomic", Atomic},
                                          {"scalar", Scalar},
                                          {"write_back", WriteBack},
                                          {"write_back_gpu", WriteBackGpu},
                                          {"wait", Wait},
                                          {"invalidate", Drop},
                                          {"invalidate_gpu", DropGpu},
                                          {"non_temporal", NonTemporal}};
  Steps steps{};
  std::istringstream words(text);
  Step *next = steps.each;
  for (std::string word; words >> word;)
    *next++ = names.at(word);
  return steps;
}

int main(int, char **argv) {
  const std::map<std::string, unsigned> kinds{{"coarse", hipDeviceMallocDefault},
                                              {"fine", hipDeviceMallocFinegrained},
                                              {"uncached", hipDeviceMallocUncached}};
  const int writing_gpu = argv[2] == std::string("peer");
  hipStream_t writing, reading;
  MUST(hipSetDevice(writing_gpu));
  MUST(hipStreamCreate(&writing));
  if (writing_gpu != 0)
    MUST(hipDeviceEnablePeerAccess(0, 0));
  unsigned *control = allocate<unsigned>(0, 3 * 64);
  const Words words{allocate<unsigned>(0, 1, kinds.at(argv[1])), control, control + 64,
                    control + 128};
  MUST(hipStreamCreate(&reading));
  reader<<<1, 1, 0, reading>>>(parse(argv[4]), words);
  MUST(hipSetDevice(writing_gpu));
  writer<<<1, 1, 0, writing>>>(parse(argv[3]), words);
  MUST(hipStreamSynchronize(writing));
  MUST(hipStreamSynchronize(reading));
  std::printf("%u stale\n", fetch(words.stale));
}
