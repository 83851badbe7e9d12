#include "script.hpp"

Bytes Script::input_of(const Step &step, int pe, int round) const {
  const size_t blocks = route_.members.size;
  switch (step.kind) {
  case Collective::Reduce:
    return operand(type_, step.op, step.count, pe, round);
  case Collective::ReduceScatter:
    return operand(type_, step.op, step.count * blocks, pe, round);
  case Collective::Alltoall:
    return pattern(step.count * type_.size * blocks, pe, round);
  default:
    return pattern(step.count * type_.size, pe, round);
  }
}

Bytes Script::result_of(const Step &step, int round) const {
  const Members members = route_.members;
  const size_t block = step.count * type_.size, mine = route_.rank * block;
  if (step.kind == Collective::Broadcast)
    return input_of(step, members.pe(step.root), round);
  if (step.kind == Collective::Reduce)
    return reduced(type_, step.op, step.count, members, round);
  if (step.kind == Collective::ReduceScatter)
    return slice(reduced(type_, step.op, step.count * members.size, members, round), mine, block);
  Bytes result(block * members.size);
  for (int rank = 0; rank < members.size; rank++) {
    const Bytes theirs = input_of(step, members.pe(rank), round);
    paste(result, rank * block, slice(theirs, step.kind == Collective::Alltoall ? mine : 0, block));
  }
  return result;
}

void Script::add(Collective kind, Scope scope, int count, bool in_place, Op op) {
  const int round = next_round(), size = route_.members.size;
  const size_t block = count * type_.size;
  const bool whole = kind == Collective::Broadcast || kind == Collective::Reduce;
  const auto skew = [&](int side) { return noise(side, round, 0) % 3 * type_.size; };

  Step step{kind,     scope,          name_, op,      count,  round % size,
            in_place, inputs_.size(), 0,     skew(0), skew(1)};
  step.room = ((whole ? block : block * size) + 47) / 16 * 16;
  if (in_place)
    step.source_skew = step.dest_skew + (kind == Collective::Fcollect ? route_.rank * block : 0);

  Bytes input = blank(step.room), expected = input;
  if (route_.has_me()) {
    paste(input, step.source_skew, input_of(step, me, round));
    if (in_place)
      expected = input;
    paste(expected, step.dest_skew, result_of(step, round));
  }
  steps_.push_back(step);
  inputs_.insert(inputs_.end(), input.begin(), input.end());
  expected_.insert(expected_.end(), expected.begin(), expected.end());
}

void Script::load() {
  steps_on_device_.emplace(steps_);
  inputs_on_device_.emplace(inputs_);
  results_.emplace(inputs_.size(), Buffer::Device);
  source_.emplace(inputs_.size());
  dests_.emplace(inputs_.size());
}

void Script::start(Kernel kernel, Shape shape, gpu_stream_t stream) const {
  shape_ = shape;
  if (route_.has_me())
    launch(kernel, 1, shape, stream, route_, *steps_on_device_, steps_.size(), *inputs_on_device_,
           source_->at(), dests_->at(), results_->at());
}

void Script::verify() const {
  const Bytes results = download(results_->at(), expected_.size());
  for (const Step &step : steps_) {
    note("%s, collective %d, operator %d, scope %d, count %d, in place %d, block %ux%ux%u, %d PEs",
         type_.name, int(step.kind), int(step.op), int(step.scope), step.count, step.in_place,
         shape_.x, shape_.y, shape_.z, route_.members.size);
    CHECK_BYTES(slice(results, step.offset, step.room), slice(expected_, step.offset, step.room));
  }
  // No later call may have touched an earlier result.
  CHECK_MEMORY(dests_->at(), expected_);
}
