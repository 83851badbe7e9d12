// Each deprecated call, beside the one to use instead.
#include <rocshmem.hpp>

using namespace rocshmem;

size_t on_the_host() { return rocshmem_query_tdm_lds_bytes() + rocshmem_query_lds_stage_bytes(); }

__attribute__((device)) void in_a_kernel(uint64_t *word) {
  rocshmem_signal_fetch_wave(word);
  rocshmem_signal_fetch_wg(word);
  rocshmem_signal_fetch(word);
  rocshmem_set_tdm_lds(word, 0);
  rocshmem_set_lds_stage(word, rocshmem_query_tdm_lds_bytes() + rocshmem_query_lds_stage_bytes());
}
