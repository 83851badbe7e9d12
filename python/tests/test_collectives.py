"""Teams, and the collectives on a stream."""

import functools
import re

import _rocshmem4py
import numpy as np
import pytest
import rocshmem4py as shmem
from pe_support import ME, PES, WORLD, assert_holds, needs_host, pattern, settle, symmetric

INVALID = shmem.ROCSHMEM_TEAM_INVALID
REDUCTION = re.compile(r"rocshmem_([a-z0-9]+)_([a-z]+)_reduce_on_stream")
REDUCTIONS = [match.groups() for match in map(REDUCTION.fullmatch, dir(shmem)) if match]
DTYPES = {"int": "int32", "long": "int64", "float": "float32", "bfloat16": "float32"}
UFUNCS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def operand(kind, pe, count):
    """Small enough to be exact in every type, and negative where signedness shows."""
    numbers = np.random.default_rng(pe).integers(-3, 4, count)
    return numbers.astype(DTYPES.get(kind, kind))


def encode(kind, values):
    return (values.view(np.uint32) >> 16).astype(np.uint16) if kind == "bfloat16" else values


def test_every_type_has_its_operations():
    assert len(REDUCTIONS) == 10 * 7 + 4 * 4


@pytest.mark.parametrize("kind", sorted({kind for kind, _ in REDUCTIONS}))
def test_reduce_and_reduce_scatter(kind, stream):
    count = 19
    operands = [operand(kind, pe, count * PES) for pe in range(PES)]
    source, whole = symmetric(encode(kind, operands[ME])), symmetric(encode(kind, operands[ME]))
    part = symmetric(encode(kind, operands[ME][:count]))
    for op in (op for other, op in REDUCTIONS if other == kind):
        stem = f"rocshmem_{kind}_{op}_reduce"
        getattr(shmem, f"{stem}_on_stream")(WORLD, whole.ptr, source.ptr, count * PES, stream)
        getattr(shmem, f"{stem}_scatter_on_stream")(WORLD, part, source, count, stream=stream)
        expected = encode(kind, functools.reduce(UFUNCS[op], operands))
        assert_holds(whole, expected)
        assert_holds(part, expected[ME * count :][:count])


@needs_host
def test_collectives_take_plain_arrays():
    total = pattern(ME)
    shmem.rocshmem_int_sum_reduce_on_stream(WORLD, total, total, total.size, 0)
    assert total.tolist() == sum(map(pattern, range(PES))).tolist()


def test_alltoall(stream):
    source, dest = symmetric(pattern(ME, 3 * PES)), symmetric(pattern(-1, 3 * PES))
    shmem.rocshmem_alltoallmem_on_stream(WORLD, dest, source, 12, stream)
    assert_holds(dest, np.concatenate([pattern(pe, 3 * PES)[3 * ME :][:3] for pe in range(PES)]))


def test_a_broadcast_root_is_a_team_rank(stream):
    source, dest = symmetric(pattern(ME)), symmetric(pattern(-1))
    first, size = (PES - 1) % 2, (PES + 1) // 2
    config = shmem.TeamConfig()
    config.num_contexts = 2
    status, team = shmem.rocshmem_team_split_strided(WORLD, first, 2, size, config, mask=1)
    member = first == ME % 2
    assert (status, team != INVALID, team in shmem._live_teams) == (0, member, member)
    assert shmem.rocshmem_team_my_pe(team) == (ME // 2 if member else -1)
    assert shmem.rocshmem_team_n_pes(team) == (size if member else -1)
    assert shmem.rocshmem_team_translate_pe(team, size - 1, WORLD) == (PES - 1 if member else -1)

    if member:
        shmem.rocshmem_broadcastmem_on_stream(team, dest, source, dest.size, size - 1, stream)
    # These do nothing on the other PEs.
    shmem.rocshmem_barrier_on_stream(team, stream)
    shmem.rocshmem_team_sync_on_stream(team, stream)
    shmem.hip_device_synchronize()
    shmem.rocshmem_barrier(team)
    shmem.rocshmem_team_sync(team)
    assert_holds(dest, pattern(PES - 1 if member else -1))
    shmem.rocshmem_team_destroy(team)
    assert team not in shmem._live_teams


def test_a_split_that_does_not_fit_is_a_status():
    assert shmem.rocshmem_team_split_strided(WORLD, 0, 1, PES + 1) == (-1, INVALID)
    assert _rocshmem4py.rocshmem_team_split_strided(WORLD, 0, 1, PES + 1) == (-1, 0)
    assert shmem.rocshmem_team_split_strided(INVALID, 0, 1, 1) == (0, INVALID)


def test_the_world_survives_a_destroy_and_a_team_does_not():
    _, team = shmem.rocshmem_team_split_strided(WORLD, 0, 1, PES)
    for handle in (WORLD, INVALID, team):
        shmem.rocshmem_team_destroy(handle)
    assert shmem.rocshmem_team_n_pes(WORLD) == PES
    with pytest.raises(ValueError, match=f"rocshmem_barrier on PE {ME}: team = "):
        shmem.rocshmem_barrier(team)
    settle()
