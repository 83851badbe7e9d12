// The two headers that rocshmem.hpp does not include, and that need no library.
#include <rocshmem/comm_options.hpp>
#include <rocshmem/rocshmem_debug.hpp>

using namespace rocshmem;

using Default = CommOpt<>;
static_assert(Default::Initiate && Default::Concurrent && Default::FlowControl);
static_assert(Default::Completion == CompletionScope::Every && !Default::RelaxedOrdering);

constexpr CommOpt relaxed{RelaxedOrdering<true>};
static_assert(relaxed.RelaxedOrdering && relaxed.Initiate);

constexpr CommOpt batched{Initiate<false>, FlowControl<false>, Completion<CompletionScope::Last>};
static_assert(!batched.Initiate && batched.Concurrent && !batched.FlowControl);
static_assert(batched.Completion == CompletionScope::Last && !batched.RelaxedOrdering);
static_assert(!CommOpt<CommOption::concurrent_tag<false>>::Concurrent);

#ifdef ONE_OPTION_TWICE
CommOpt twice{Initiate<true>, Initiate<false>};
#endif

int main() {
  debug_print_cq(5, 0, 0);
  debug_print_sq(5, 0, 0);
}
