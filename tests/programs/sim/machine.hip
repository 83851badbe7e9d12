// Kernels whose faults, residency, order and traffic are known. `machine NAME` runs one.
#include "must.hpp"

#include <string>
#include <vector>

constexpr int GPUS = 8;
// Each of the threads of `to_all_at_once` and `to_one_at_a_time` stores 16 bytes at each peer.
constexpr unsigned BLOCKS = 64, THREADS = 256;
constexpr unsigned HOPS = 10;

struct Peers {
  uint4 *of[GPUS];
};

extern "C" {

__global__ void load_without_wait(unsigned *word) {
  asm volatile("global_load_dword v7, %0, off\nglobal_store_dword %0, v7, off" ::"v"(word) : "v7");
}

__global__ void unknown_instruction(unsigned *) { asm volatile("s_sethalt 1"); }

__global__ void overrun(unsigned *word) { word[1024] = 1; }

// The launch asks for one word, which is rounded up to 128.
__global__ void past_the_lds(unsigned *word, unsigned index, bool stores) {
  extern __shared__ unsigned lds[];
  if (stores)
    lds[index] = 1;
  __syncthreads();
  *word = lds[stores ? 0 : index];
}

__global__ void touch(unsigned *word) { *word = 1; }

// counts[0] is how many blocks are here, and counts[1] the most that have been.
__global__ void stay_a_while(unsigned *counts) {
  if (threadIdx.x == 0) {
    atomicMax(counts + 1, atomicAdd(counts, 1) + 1);
    for (int turn = 0; turn < 20; turn++)
      __builtin_amdgcn_s_sleep(1);
    atomicSub(counts, 1);
  }
  __syncthreads();
}

__global__ void draw_tickets(unsigned *words) {
  if (threadIdx.x % warpSize == 0)
    words[1 + atomicAdd(words, 1)] = blockIdx.x * blockDim.x + threadIdx.x;
}

// Block 0 reads a word, and its second wave changes it. The first wave then releases, for all. The
// other blocks have never read the word, and the last one acquires.
__global__ void read_for_the_first_time(unsigned *word, unsigned *flag, unsigned *seen) {
  if (blockIdx.x == 0) {
    if (threadIdx.x == 64)
      asm volatile("global_load_dword v7, %0, off\ns_waitcnt vmcnt(0)\n"
                   "global_store_dword %0, %1, off" ::"v"(word),
                   "v"(7)
                   : "v7");
    __syncthreads();
    if (threadIdx.x == 0) {
      asm volatile("buffer_wbl2 sc0 sc1\ns_waitcnt vmcnt(0)" ::: "memory");
      atomicExch(flag, 1);
    }
  } else if (threadIdx.x == 0) {
    while (atomicOr(flag, 0) == 0)
      __builtin_amdgcn_s_sleep(1);
    if (blockIdx.x == 2)
      __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    asm volatile("global_load_dword %0, %1, off\ns_waitcnt vmcnt(0)"
                 : "=v"(seen[blockIdx.x])
                 : "v"(word));
  }
}

// Counts the lanes that differ from the first, while the host keeps changing the word.
__global__ void load_together(const unsigned *word, unsigned *torn) {
  for (int turn = 0; turn < 2000; turn++) {
    int seen;
    asm volatile("global_load_dword %0, %1, off sc0 sc1\ns_waitcnt vmcnt(0)"
                 : "=v"(seen)
                 : "v"(word));
    if (seen != __builtin_amdgcn_readfirstlane(seen))
      atomicAdd(torn, 1);
  }
}

__global__ void to_all_at_once(Peers peers) {
#pragma unroll
  for (int peer = 1; peer < GPUS; peer++)
    peers.of[peer][blockIdx.x * THREADS + threadIdx.x] = make_uint4(1, 2, 3, peer);
}

__global__ void to_one_at_a_time(Peers peers) {
#pragma unroll
  for (int peer = 1; peer < GPUS; peer++) {
    peers.of[peer][blockIdx.x * THREADS + threadIdx.x] = make_uint4(1, 2, 3, peer);
    asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  }
}

__global__ void follow_a_chain(const unsigned *next, unsigned *end) {
  unsigned at = threadIdx.x;
  for (unsigned hop = 0; hop < HOPS; hop++)
    at = next[at] + hop + 1;
  *end = at;
}

__global__ void fence_in_each_wave() { __builtin_amdgcn_fence(__ATOMIC_RELEASE, ""); }

} // extern "C"

void residency() {
  int units = 0, in_a_unit = 0;
  MUST(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
  for (const auto [threads, lds] : {std::pair{1024, 0}, {256, 0}, {64, 30000}}) {
    MUST(hipOccupancyMaxActiveBlocksPerMultiprocessor(&in_a_unit, stay_a_while, threads, lds));
    unsigned *counts = allocate<unsigned>(0, 2);
    stay_a_while<<<100, threads, lds>>>(counts);
    std::printf("%u of %d\n", fetch(counts + 1), units * in_a_unit);
  }
}

void order() {
  unsigned *words = allocate<unsigned>(0, 33);
  draw_tickets<<<8, 256>>>(words);
  for (int ticket = 1; ticket <= 32; ticket++)
    std::printf("%u ", fetch(words + ticket));
}

void first_read() {
  unsigned *word = allocate<unsigned>(0, 1, hipDeviceMallocFinegrained);
  unsigned *flag = allocate<unsigned>(0, 1), *seen = allocate<unsigned>(0, 3);
  read_for_the_first_time<<<3, 128>>>(word, flag, seen);
  std::printf("%u %u", fetch(seen + 1), fetch(seen + 2));
}

void one_word() {
  unsigned *word = nullptr, *torn = allocate<unsigned>(0, 1);
  MUST(hipHostMalloc(&word, sizeof *word, hipHostMallocCoherent));
  load_together<<<1, 64>>>(word, torn);
  while (hipStreamQuery(nullptr) == hipErrorNotReady)
    for (int turn = 0; turn < 100000; turn++)
      __atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
  std::printf("%u", fetch(torn));
}

void traffic() {
  Peers peers{};
  for (int peer = 1; peer < GPUS; peer++) {
    MUST(hipSetDevice(0));
    MUST(hipDeviceEnablePeerAccess(peer, 0));
    peers.of[peer] = allocate<uint4>(peer, BLOCKS * THREADS);
  }
  unsigned *end = allocate<unsigned>(0, 1);
  follow_a_chain<<<1, 1>>>(reinterpret_cast<unsigned *>(peers.of[3]), end);
  to_all_at_once<<<BLOCKS, THREADS>>>(peers);
  to_one_at_a_time<<<BLOCKS, THREADS>>>(peers);
  fence_in_each_wave<<<5, 192>>>();
}

int main(int, char **argv) {
  const std::string name = argv[1];
  std::vector<unsigned> pageable(1);
  unsigned *word = allocate<unsigned>(name == "closed_peer", 1);
  MUST(hipSetDevice(0));
  if (name == "load_without_wait")
    load_without_wait<<<1, 1>>>(word);
  else if (name == "unknown_instruction")
    unknown_instruction<<<1, 1>>>(word);
  else if (name == "overrun")
    overrun<<<1, 1>>>(word);
  else if (name == "pageable" || name == "closed_peer")
    touch<<<1, 1>>>(name == "pageable" ? pageable.data() : word);
  else if (name == "load_of_spare_lds" || name == "store_to_spare_lds")
    past_the_lds<<<1, 1, 4>>>(word, 127, name == "store_to_spare_lds");
  else if (name == "load_beyond_lds")
    past_the_lds<<<1, 1, 4>>>(word, 128, false);
  else if (name == "residency")
    residency();
  else if (name == "first_read")
    first_read();
  else if (name == "one_word")
    one_word();
  else if (name == "order")
    order();
  else
    traffic();
  MUST(hipDeviceSynchronize());
}
