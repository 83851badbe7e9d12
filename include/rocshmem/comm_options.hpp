// A set of options, fixed at compile time, as in `CommOpt{Initiate<false>, Concurrent<false>}`.
// No call of rocSHMEM 3.9 takes one.
#pragma once

#include "gpu_runtime.hpp"

#ifndef ROCSHMEM_DETAIL_RTC
#include <type_traits>
#endif

namespace rocshmem {
namespace CommOption {

/// Which operations of a group report that they are complete.
enum class CompletionScope { Every, Last, None };

#ifdef ROCSHMEM_DETAIL_RTC
template <auto Value> struct constant_t {
  static constexpr auto value = Value;
};
#else
template <auto Value> using constant_t = std::integral_constant<decltype(Value), Value>;
#endif

template <bool Value> struct initiate_tag : constant_t<Value> {};
template <bool Value> struct concurrent_tag : constant_t<Value> {};
template <bool Value> struct flow_control_tag : constant_t<Value> {};
template <CompletionScope Value> struct completion_tag : constant_t<Value> {};
template <bool Value> struct relaxed_ordering_tag : constant_t<Value> {};

namespace lookup {

template <class T, template <T> class Tag, class Option> constexpr bool is = false;
template <class T, template <T> class Tag, T Value> constexpr bool is<T, Tag, Tag<Value>> = true;

template <bool Condition, class Then, class Else> struct If : Else {};
template <class Then, class Else> struct If<true, Then, Else> : Then {};

/// The value of the option of kind `Tag`, or `Default`.
template <class T, template <T> class Tag, T Default, class... Options>
struct Find : constant_t<Default> {
  static constexpr int found = 0;
};
template <class T, template <T> class Tag, T Default, class First, class... Rest>
struct Find<T, Tag, Default, First, Rest...>
    : If<is<T, Tag, First>, First, Find<T, Tag, Default, Rest...>> {
  static constexpr int found = (is<T, Tag, First> || ... || is<T, Tag, Rest>);
};

} // namespace lookup

template <class... Options> class CommOpt {
  template <template <bool> class Tag, bool Default>
  using Flag = lookup::Find<bool, Tag, Default, Options...>;
  using Initiates = Flag<initiate_tag, true>;
  using IsConcurrent = Flag<concurrent_tag, true>;
  using ControlsFlow = Flag<flow_control_tag, true>;
  using IsRelaxed = Flag<relaxed_ordering_tag, false>;
  using Scope = lookup::Find<CompletionScope, completion_tag, CompletionScope::Every, Options...>;
  static_assert(sizeof...(Options) == Initiates::found + IsConcurrent::found + ControlsFlow::found +
                                          IsRelaxed::found + Scope::found,
                "CommOpt takes only options, and each at most once");

public:
  constexpr CommOpt() = default;
  // Without options it would be a second default constructor, so then the array has no valid size.
  template <int Count = sizeof...(Options), class = char[Count == 0 ? -1 : 1]>
  ROCSHMEM_DETAIL_HOST_DEVICE constexpr CommOpt(Options...) {}

  /// Whether the transfer starts now, and not with a later one.
  static constexpr bool Initiate = Initiates::value;
  /// Whether other threads may be using the context.
  static constexpr bool Concurrent = IsConcurrent::value;
  /// Whether the library, and not the caller, keeps queues from overflowing.
  static constexpr bool FlowControl = ControlsFlow::value;
  static constexpr CompletionScope Completion = Scope::value;
  /// Whether a lighter fence may follow.
  static constexpr bool RelaxedOrdering = IsRelaxed::value;
};

} // namespace CommOption

using CommOption::CommOpt;
using CommOption::CompletionScope;

template <bool Value> inline constexpr CommOption::initiate_tag<Value> Initiate{};
template <bool Value> inline constexpr CommOption::concurrent_tag<Value> Concurrent{};
template <bool Value> inline constexpr CommOption::flow_control_tag<Value> FlowControl{};
template <CompletionScope Value> inline constexpr CommOption::completion_tag<Value> Completion{};
template <bool Value> inline constexpr CommOption::relaxed_ordering_tag<Value> RelaxedOrdering{};

} // namespace rocshmem
