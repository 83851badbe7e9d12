"""Every atomic, on values that tell the types apart."""

import operator

import numpy as np
import pytest
import rocshmem4py as shmem
from pe_support import LEFT, ME, PES, RIGHT, assert_holds, symmetric

TYPES = {
    "int": np.int32,
    "long": np.int64,
    "longlong": np.int64,
    "ptrdiff": np.int64,
    "uint32": np.uint32,
    "uint64": np.uint64,
    "size": np.uint64,
    "float": np.float32,
    "double": np.float64,
}
EFFECTS = {
    "fetch": lambda old, value: old,
    "set": lambda old, value: value,
    "swap": lambda old, value: value,
    "compare_swap": lambda old, value: value,
    "inc": lambda old, value: old + 1,
    "add": operator.add,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def initial(dtype, pe):
    if np.issubdtype(dtype, np.floating):
        return -1.5 - pe
    limits = np.iinfo(dtype)
    return limits.min + 1000 + pe if limits.min else limits.max - 1000 - pe


def test_the_names_are_upstreams_69():
    assert len(set(shmem._AMO_NAMES)) == 69


@pytest.mark.parametrize("name", shmem._AMO_NAMES)
def test_atomic(name):
    kind, operation = name.removeprefix("rocshmem_").split("_atomic_")
    dtype, effect = TYPES[kind], operation.removeprefix("fetch_")
    word = symmetric(np.array([7, initial(dtype, ME), 7], dtype))
    operands = {"fetch": [], "inc": [], "compare_swap": [initial(dtype, RIGHT), 90 + ME]}

    address = word.ptr + np.dtype(dtype).itemsize
    result = getattr(shmem, name)(address, *operands.get(effect, [90 + ME]), RIGHT)

    fetches = "fetch" in operation or "swap" in operation
    assert result == (initial(dtype, RIGHT) if fetches else None)
    assert_holds(word, np.array([7, EFFECTS[effect](initial(dtype, ME), 90 + LEFT), 7], dtype))


def test_a_failed_compare_swap_stores_nothing():
    word = symmetric(np.int32([ME]))
    assert shmem.rocshmem_int_atomic_compare_swap(word, pe=RIGHT, value=9, cond=-1) == RIGHT
    with pytest.raises(TypeError, match="takes dest, cond, value, pe"):
        shmem.rocshmem_int_atomic_compare_swap(word, dest=word, value=9, pe=RIGHT)
    assert_holds(word, np.int32([ME]))


def test_contended_tickets_are_distinct():
    counter, taken = symmetric(np.int64([0])), symmetric(np.zeros(10 * PES, np.int32))
    for _ in range(10):
        ticket = shmem.rocshmem_long_atomic_fetch_inc(counter, 0)
        shmem.rocshmem_int_atomic_inc(taken.ptr + 4 * ticket, 0)
    assert_holds(taken, np.full(10 * PES, ME == 0, np.int32))
