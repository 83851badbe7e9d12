"""What the tests inside a job share. They reach the heap only through the library."""

import numpy as np
import pytest
import rocshmem4py as shmem

ME, PES = shmem.rocshmem_my_pe(), shmem.rocshmem_n_pes()
RIGHT, LEFT = (ME + 1) % PES, (ME - 1) % PES
WORLD = shmem.ROCSHMEM_TEAM_WORLD
ON_GPU = shmem._heap_device()[0] != 1

needs_peer = pytest.mark.skipif(PES < 2, reason="needs 2 PEs")
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU platform")
needs_host = pytest.mark.skipif(ON_GPU, reason="needs the host platform")


def pattern(pe, count=33, salt=0):
    return np.arange(count, dtype=np.int32) * 7 + pe * 1009 + salt * 100_003 + 1


def settle():
    shmem.hip_device_synchronize()
    shmem.rocshmem_barrier_all()


def symmetric(array):
    """A new buffer that holds `array`, on every PE by the time that this returns."""
    buffer = shmem.SymmetricBuffer(array.nbytes)
    shmem.rocshmem_putmem(buffer.ptr, array.ctypes.data, array.nbytes, ME)
    shmem.rocshmem_barrier_all()
    return buffer


def read(buffer, dtype=np.int32, pe=ME):
    array = np.empty(buffer.nbytes, np.uint8)
    shmem.rocshmem_getmem(array.ctypes.data, buffer.ptr, array.nbytes, pe)
    return array.view(dtype)


def assert_holds(buffer, expected):
    """Once all PEs' work is done. The last barrier keeps their later work out."""
    settle()
    seen = read(buffer, expected.dtype)
    shmem.rocshmem_barrier_all()
    assert seen.tolist() == expected.tolist()
