// The stream reductions that take their type and operation as values.
#include "catching.hpp"
#include "names.hpp"

namespace {

struct Coded {
  Type type;
  int code;
};

const Coded TYPES[] = {
    {TYPE(int8, int8_t), ROCSHMEMX_TYPE_I8},    {TYPE(uint8, uint8_t), ROCSHMEMX_TYPE_U8},
    {TYPE(int16, int16_t), ROCSHMEMX_TYPE_I16}, {TYPE(uint16, uint16_t), ROCSHMEMX_TYPE_U16},
    {TYPE(int32, int32_t), ROCSHMEMX_TYPE_I32}, {TYPE(uint32, uint32_t), ROCSHMEMX_TYPE_U32},
    {TYPE(int64, int64_t), ROCSHMEMX_TYPE_I64}, {TYPE(uint64, uint64_t), ROCSHMEMX_TYPE_U64},
    {TYPE(half, half_t), ROCSHMEMX_TYPE_F16},   {TYPE(bfloat16, bfloat16_t), ROCSHMEMX_TYPE_BF16},
    {TYPE(float, float), ROCSHMEMX_TYPE_F32},   {TYPE(double, double), ROCSHMEMX_TYPE_F64}};

// In the order of `Op`.
const int OPS[] = {ROCSHMEMX_OP_SUM, ROCSHMEMX_OP_PROD, ROCSHMEMX_OP_MIN, ROCSHMEMX_OP_MAX,
                   ROCSHMEMX_OP_AND, ROCSHMEMX_OP_OR,   ROCSHMEMX_OP_XOR};

// A reduction, a reduce-scatter, and the same in place.
void check(const Team &team, Coded coded, Op op, size_t count, Buffer::Place place) {
  const Type type = coded.type;
  note("%zu of %s, operation %d, on %d PEs", count, type.name, int(op), team.members.size);
  const size_t all = count * team.members.size, block = count * type.size;
  const Buffer source(all * type.size, place), whole(all * type.size, place), part(block, place);
  upload(source.at(), operand(type, op, all, me, 5));
  rocshmem_barrier_all();
  if (!team.has_me())
    return;
  const Stream stream;
  const int how = OPS[int(op)];
  rocshmemx_reduce_on_stream(team, whole.at(), source.at(), all, coded.code, how, stream);
  for (uint8_t *dest : {part.at(), source.at()})
    rocshmemx_reduce_scatter_on_stream(team, dest, source.at(), count, coded.code, how, stream);
  stream.sync();
  const Bytes expected = reduced(type, op, all, team.members, 5);
  CHECK_MEMORY(whole.at(), expected);
  CHECK_MEMORY(part.at(), slice(expected, team.rank * block, block));
  CHECK_MEMORY(source.at(), slice(expected, team.rank * block, block));
}

} // namespace

CASE(untyped_reduce, every_type_and_operation) {
  const Team world(everyone());
  for (const Coded coded : TYPES) {
    const bool integer = coded.type.kind == Kind::Signed || coded.type.kind == Kind::Unsigned;
    for (int op = 0; op < (integer ? 7 : 4); op++)
      check(world, coded, Op(op), 9, Buffer::Heap);
  }
}

CASE(untyped_reduce, sizes_and_teams) {
  for (const Members members : team_shapes())
    for (const size_t count : {1000, 20001})
      check(Team(members), TYPES[9], Op::sum_, count, Buffer::Heap);
  check(Team(everyone()), TYPES[10], Op::sum_, 20001, Buffer::Device);
}

CASE(untyped_reduce, unknown_codes) {
  const Buffer buffer(64);
  const Catching catching;
  const auto reduce = [&](int type, int op) {
    rocshmemx_reduce_on_stream(ROCSHMEM_TEAM_WORLD, buffer.at(), buffer.at(), 1, type, op, nullptr);
  };
  reduce(12, ROCSHMEMX_OP_SUM);
  catching.expect(ROCSHMEMX_ERROR_ARGUMENT, "type = 12");
  reduce(ROCSHMEMX_TYPE_I8, -1);
  catching.expect(ROCSHMEMX_ERROR_ARGUMENT, "op = -1");
  reduce(ROCSHMEMX_TYPE_F16, ROCSHMEMX_OP_XOR);
  catching.expect(ROCSHMEMX_ERROR_ARGUMENT, "is bitwise");
}
