"""SymmetricBuffer: its views, and when its memory returns."""

import copy
import gc

import numpy as np
import pytest
import rocshmem4py as shmem
from pe_support import (
    LEFT,
    ME,
    ON_GPU,
    PES,
    RIGHT,
    assert_holds,
    needs_gpu,
    needs_host,
    needs_peer,
    pattern,
    read,
    symmetric,
)

SIZE = 1 << 20


@pytest.fixture(autouse=True)
def tidy_heap():
    """So that an allocation of SIZE takes the block that the last such allocation left."""
    gc.collect()
    shmem.SymmetricBuffer(8).free()


def next_address():
    buffer = shmem.SymmetricBuffer(SIZE)
    buffer.free()
    return buffer.ptr


def test_calloc_align_and_peer_addresses():
    dirty = symmetric(pattern(ME))
    dirty.free()
    zeroed = shmem.SymmetricBuffer(132, ptr=shmem.rocshmem_calloc(count=33, size=4))
    assert_holds(zeroed, np.zeros(33, np.int32))
    aligned = shmem.rocshmem_align(4096, 8)
    bases = shmem.rocshmem_get_heap_bases(aligned)
    assert shmem.rocshmem_get_peer_ptr_table(aligned) == bases
    assert (aligned % 4096, bases[ME], len(set(bases) - {0})) == (0, aligned, PES)
    assert shmem.rocshmem_ptr(aligned, PES) == 0
    shmem.rocshmem_free(aligned)


def test_the_attributes():
    buffer = shmem.SymmetricBuffer(24, dtype="label")
    assert (buffer.size, buffer.nbytes, buffer.dtype, int(buffer)) == (24, 24, "label", buffer.ptr)
    assert repr(buffer) == f"SymmetricBuffer(ptr={buffer.ptr:#x}, size=24)"
    interface = {
        "data": (buffer.ptr, False),
        "shape": (24,),
        "typestr": "<i1",
        "strides": None,
        "version": 3,
    }
    assert getattr(buffer, "__cuda_array_interface__", None) == (interface if ON_GPU else None)
    with pytest.raises(TypeError, match="copied"):
        copy.copy(buffer)
    buffer.free()
    buffer.free()
    assert repr(buffer) == f"SymmetricBuffer(ptr={buffer.ptr:#x}, freed)"


def test_a_bad_size_allocates_nothing():
    for size, error in [(-1, ValueError), (1.5, TypeError), (0, RuntimeError)]:
        with pytest.raises(error, match="size|0 bytes"):
            shmem.SymmetricBuffer(size)


FREES = {"free": shmem.SymmetricBuffer.free, "by address": lambda it: shmem.rocshmem_free(it.ptr)}


@pytest.mark.parametrize("how", FREES)
def test_all_that_is_over_a_freed_block_refuses_work(how):
    buffer = shmem.SymmetricBuffer(8)
    peer, typed = shmem.rocshmem_get_peer_buffer(buffer, RIGHT), buffer.view("int8")
    part = shmem.SymmetricBuffer(4, ptr=buffer.ptr + 4, own_data=False)
    FREES[how](buffer)
    successor = shmem.SymmetricBuffer(8)
    assert successor.ptr == buffer.ptr
    assert not hasattr(buffer, "__cuda_array_interface__")
    for use in (
        buffer.__dlpack__,
        typed.__dlpack__,
        lambda: buffer.put(b"x", 1, ME),
        lambda: part.put(b"x", 1, ME),
        lambda: peer.view("int8"),
    ):
        with pytest.raises(ValueError, match="has been freed"):
            use()


def through_the_interface(buffer):
    wrapper = shmem.SymmetricBuffer(8, ptr=buffer.ptr, own_data=False)
    return wrapper, wrapper.__cuda_array_interface__


EXPORTS = {
    "bytes": shmem.SymmetricBuffer.__dlpack__,
    "typed": lambda buffer: buffer.view("int32").__dlpack__(),
    "peer": lambda buffer: shmem.rocshmem_get_peer_buffer(buffer, RIGHT).__dlpack__(),
    **({"interface": through_the_interface} if ON_GPU else {"numpy": np.from_dlpack}),
}


@pytest.mark.parametrize("how", FREES)
@pytest.mark.parametrize("export", EXPORTS)
def test_one_pes_array_keeps_freed_memory(export, how):
    buffer = shmem.SymmetricBuffer(SIZE)
    array = EXPORTS[export](buffer) if ME == PES - 1 else None
    FREES[how](buffer)
    with pytest.raises(ValueError, match="freed|not a live block"):
        shmem.rocshmem_free(buffer.ptr)
    with pytest.raises(ValueError, match="has been freed"):
        shmem.rocshmem_putmem(buffer.ptr, b"x", 1, ME)
    assert next_address() != buffer.ptr
    del array
    assert next_address() == buffer.ptr


def test_a_wrapped_part_keeps_its_block():
    buffer = shmem.SymmetricBuffer(SIZE)
    address, part = buffer.ptr, shmem.SymmetricBuffer(8, ptr=buffer.ptr + 8, own_data=False)
    del buffer
    assert next_address() != address
    del part
    assert next_address() == address


def test_a_peer_buffer_is_the_peers_memory():
    own, copied = symmetric(pattern(ME)), symmetric(pattern(-1))
    assert shmem.rocshmem_get_peer_buffer(own, ME) is own
    copied.put(shmem.rocshmem_get_peer_buffer(own, RIGHT), own.size, ME)
    assert_holds(copied, pattern(RIGHT))
    with pytest.raises(RuntimeError, match=f"peer = {PES}"):
        shmem.rocshmem_get_peer_buffer(own, PES)


@needs_host
def test_numpy_views_the_heap_and_keeps_it():
    array = np.from_dlpack(shmem.SymmetricBuffer(SIZE).view(np.int32, (3, 11)))
    shmem.rocshmem_putmem(array, pattern(ME), array.nbytes, RIGHT)
    address = array.ctypes.data
    assert next_address() != address
    assert array.ravel().tolist() == pattern(LEFT).tolist()
    del array
    assert next_address() == address


@needs_peer
def test_memory_returns_only_once_every_pe_has_dropped_it():
    buffer = shmem.SymmetricBuffer(SIZE)
    address = buffer.ptr
    for dropper in range(PES):
        assert next_address() != address
        if dropper == ME:
            del buffer
    assert next_address() == address


@needs_peer
def test_a_peer_view_keeps_the_memory():
    buffer = shmem.SymmetricBuffer(SIZE)
    address, view = buffer.ptr, shmem.rocshmem_get_peer_buffer(buffer, 0) if ME == 1 else None
    del buffer
    assert next_address() != address
    del view
    assert next_address() == address


def test_drops_in_different_orders_keep_the_heap_symmetric():
    shared, own, live = np.random.default_rng(0), np.random.default_rng(1 + ME), []
    for turn in range(30):
        count = int(shared.integers(1, 5000))
        buffer = shmem.SymmetricBuffer(4 * count)
        buffer.put(pattern(ME, count, turn), buffer.size, RIGHT)
        live.append((buffer, pattern(LEFT, count, turn)))
        del buffer
        live = [entry for entry in live if own.random() < 0.7]
    shmem.rocshmem_barrier_all()
    assert all(np.array_equal(read(buffer), expected) for buffer, expected in live)


@needs_gpu
def test_a_drop_does_not_wait_for_a_stream_that_uses_the_buffer(stream):
    word, dest, source = symmetric(np.uint64([0])), symmetric(pattern(-1)), symmetric(pattern(ME))
    shmem.rocshmem_signal_wait_until_on_stream(word, shmem.ROCSHMEM_CMP_EQ, 1, stream)
    shmem.rocshmem_putmem_on_stream(dest, source, source.size, RIGHT, stream)
    address = source.ptr
    del source
    # Neither this waits for the stream, nor does it take the block from under it.
    other = shmem.SymmetricBuffer(132, ptr=shmem.rocshmem_calloc(33, 4))
    shmem.rocshmem_uint64_atomic_swap(word, 1, ME)
    assert other.ptr != address
    assert_holds(dest, pattern(LEFT))


def test_a_block_that_was_freed_by_address_is_not_released_again():
    stale = shmem.SymmetricBuffer(SIZE)
    shmem.rocshmem_free(stale.ptr)
    current = shmem.SymmetricBuffer(SIZE)
    assert current.ptr == stale.ptr
    stale.free()
    del stale
    assert next_address() != current.ptr


def test_a_wrapped_address_is_released_only_by_its_owner():
    address = shmem.rocshmem_malloc(SIZE)
    shmem.SymmetricBuffer(SIZE, ptr=address, own_data=False).free()
    assert next_address() != address
    shmem.SymmetricBuffer(SIZE, ptr=address)
    if ON_GPU:
        shmem.hip_device_synchronize()
    assert shmem.rocshmem_malloc(SIZE) == address
    shmem.rocshmem_free(address)


def test_a_full_heap_takes_back_blocks_that_were_viewed():
    most, addresses = 1 << 40, []
    while len(addresses) < 3:
        try:
            addresses.append(shmem.rocshmem_malloc(most))
        except shmem.HeapExhaustedError:
            assert not addresses
            most = most * 3 // 4
            continue
        if ME == 0:
            shmem.SymmetricBuffer(most, ptr=addresses[-1], own_data=False)
        shmem.rocshmem_free(addresses[-1])
    assert len(set(addresses)) == 1


def test_a_full_heap_collects_cycles():
    most = 1 << 40
    while True:
        try:
            cycle = [shmem.SymmetricBuffer(most, ptr=shmem.rocshmem_malloc(most))]
            break
        except shmem.HeapExhaustedError:
            most = most * 3 // 4
    address = cycle[0].ptr
    cycle.append(cycle)
    del cycle
    assert shmem.SymmetricBuffer(most).ptr == address


def test_allocation_goes_through_the_packages_patchable_names(monkeypatch):
    calls = []
    monkeypatch.setattr(shmem, "hip_device_synchronize", lambda: calls.append("sync"))
    monkeypatch.setattr(shmem, "rocshmem_malloc", lambda size: calls.append(size) or 0x2000)
    monkeypatch.setattr(shmem, "rocshmem_free", calls.append)
    shmem.SymmetricBuffer(64).free()
    assert calls == ["sync", 64, "sync", 0x2000]
