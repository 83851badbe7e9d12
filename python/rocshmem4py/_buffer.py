"""Symmetric memory as an object."""

from __future__ import annotations

import ctypes
import gc
import importlib
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn, SupportsIndex

import _rocshmem4py

from . import _dlpack_export
from ._word import word

# Programs written for AMD's package patch its synchronise, malloc and free, so each use looks these
# up in the package's namespace, which is still being filled now.
_package = sys.modules["rocshmem4py"]

_DLPACK_TYPES = {"hip": _dlpack_export.ROCM, "cuda": _dlpack_export.CUDA}


def _heap_device() -> tuple[int, int]:
    """DLPack's name for the place of the running job's heap."""
    device, kind = _rocshmem4py._device(), _DLPACK_TYPES.get(_rocshmem4py._platform() or "")
    return (kind, device) if kind else _dlpack_export.HOST


def trim_segments() -> bool:
    """Frees the further segments that no PE uses. Collective if the job has any, which it tells."""
    if _rocshmem4py._platform() is None or not _rocshmem4py.rocshmemx_segment_count():
        return False
    _rocshmem4py.rocshmemx_trim()
    return True


def _allocate(size: int) -> int:
    # The synchronisation also hands back the blocks of the buffers that have been dropped.
    _package.hip_device_synchronize()
    with suppress(_rocshmem4py.HeapExhaustedError):
        if trim_segments():
            return _rocshmem4py.rocshmemx_malloc(size, may_grow=False)
        return int(_package.rocshmem_malloc(size))
    # Every PE has failed alike, so all try again, without the buffers that only cycles hold.
    gc.collect()
    _package.hip_device_synchronize()
    trim_segments()
    return _rocshmem4py.rocshmemx_malloc(size)


class _FreedError(ValueError, AttributeError):
    """`hasattr` takes it for the lack of an array interface."""


class SymmetricBuffer:
    """`size` bytes of symmetric memory, which torch, CuPy and NumPy can view through DLPack.

    Creating one is collective, and first waits for the GPU. Dropping one is not, and never blocks:
    its memory returns in a later allocation, once every PE has dropped it and all views of it. It
    may outlive finalize: a heap stays mapped until its last buffer and array go, those of peers
    included. A GPU's heap that a peer still viewed returns at a later init, or at exit.

    If the heap is full, every PE collects its garbage, takes back its dropped blocks and tries
    again. Then the buffer goes into a further segment, which returns to the device with its last
    buffer. `HeapExhaustedError` means that the device is full, or that `ROCSHMEM_HEAP_SIZE` is set
    and the heap is.

    Args:
        size: The number of bytes.
        ptr: An address to wrap, instead of allocating. In the heap, the buffer keeps its block.
        dtype: A label for the caller; `view` gives typed arrays.
        own_data: Whether freeing or dropping the buffer frees the memory.
    """

    def __init__(
        self, size: int, *, ptr: int | None = None, dtype: Any = None, own_data: bool = True
    ) -> None:
        self.size = self.nbytes = word(size, "SymmetricBuffer: size")
        self.ptr = _allocate(self.size) if ptr is None else word(ptr, "SymmetricBuffer: ptr")
        self._block = _rocshmem4py._Block(self.ptr, self.size, bool(own_data))
        self.own_data = own_data
        self._closed = False
        self._location = _heap_device()
        self._device = self._location[1]
        self._interface_export: object = None
        if dtype is not None:
            self.dtype = dtype

    @cached_property
    def dtype(self) -> Any:
        """The argument; else `torch.uint8`, or `None` without torch."""
        try:
            return importlib.import_module("torch").uint8
        except ImportError:
            return None

    @cached_property
    def _hip(self) -> ctypes.CDLL | None:
        """Only for programs that read upstream's attribute."""
        try:
            return ctypes.CDLL("libamdhip64.so")
        except OSError:
            return None

    @property
    def _freed(self) -> bool:
        return self._closed or self._block.freed

    def _live_ptr(self) -> int:
        if self._closed or self._block.freed:
            raise _FreedError(f"the SymmetricBuffer at {self.ptr:#x} has been freed")
        return self.ptr

    def _export(self) -> object:
        """What an array over this memory must keep alive."""
        self._live_ptr()
        return self, self._block.export()

    def free(self) -> None:
        """Frees the memory. Collective for an owner, and repeatable.

        Every buffer over it raises `ValueError` from then on. Arrays over it stay valid, and the
        memory returns once every PE has dropped them. A buffer whose CUDA array interface has been
        read counts as an array.

        A buffer that owns nothing, or whose job has finalized, only marks itself freed.
        """
        if not self._closed and self._block.owned:
            _package.hip_device_synchronize()
            _package.rocshmem_free(self.ptr)
            self._block.close()
            trim_segments()
        self._closed = True

    def get_remote_ptr(self, pe: int) -> int:
        """The address at which this process sees the buffer of `pe`, or 0 if there is none."""
        return _rocshmem4py.rocshmem_ptr(self, pe)

    def put(self, source_ptr: _rocshmem4py._Memory, nelems: int, pe: int) -> None:
        """Copies `nelems` bytes from a local address or array into the buffer of `pe`."""
        _rocshmem4py.rocshmem_putmem(self, source_ptr, nelems, pe)

    def get(self, source_ptr: _rocshmem4py._Memory, nelems: int, pe: int) -> None:
        """Copies `nelems` bytes from the symmetric `source_ptr` on `pe` into this buffer."""
        _rocshmem4py.rocshmem_getmem(self, source_ptr, nelems, pe)

    def view(
        self, dtype: object, shape: SupportsIndex | Iterable[SupportsIndex] | None = None
    ) -> _dlpack_export.TypedView:
        """The memory as an array for `from_dlpack`, which keeps the buffer alive.

        Args:
            dtype: A name such as `"float32"`, or a type of NumPy, CuPy or torch.
            shape: By default one dimension that fills the buffer.
        """
        memory = self._export, self._live_ptr(), self.nbytes, self._location
        return _dlpack_export.TypedView(*memory, dtype, shape)

    def __dlpack__(self, **request: Any) -> Any:
        """The memory as one dimension of `int8`."""
        return _dlpack_export.export(
            self._export(), self.ptr, self.nbytes, self._location, **request
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._location

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._location == _dlpack_export.HOST:
            raise AttributeError("a SymmetricBuffer in host memory has no CUDA array interface")
        self._live_ptr()
        # The consumer keeps this object, and never says when it has finished.
        self._interface_export = self._interface_export or self._block.export()
        return {
            "data": (self.ptr, False),
            "shape": (self.nbytes,),
            "typestr": "<i1",
            "strides": None,
            "version": 3,
        }

    def __int__(self) -> int:
        return self.ptr

    def __reduce__(self) -> NoReturn:
        raise TypeError("a SymmetricBuffer cannot be copied or pickled")

    def __repr__(self) -> str:
        state = "freed" if self._freed else f"size={self.size}"
        return f"{type(self).__name__}(ptr={self.ptr:#x}, {state})"


def rocshmem_create_buffer(nbytes: int) -> SymmetricBuffer:
    """Allocates a `SymmetricBuffer`. Collective."""
    return SymmetricBuffer(nbytes)


def rocshmem_get_peer_buffer(buf: SymmetricBuffer, peer: int) -> SymmetricBuffer:
    """The copy of `buf` on `peer`, as a view that keeps it allocated; `buf` itself for this PE.

    Raises:
        RuntimeError: This process has no address for it.
    """
    if not isinstance(buf, SymmetricBuffer):
        raise TypeError(f"rocshmem_get_peer_buffer: buf = {buf!r} is not a SymmetricBuffer")
    address, me = buf.get_remote_ptr(peer), _rocshmem4py.rocshmem_my_pe()
    if peer == me:
        return buf
    if not address:
        raise RuntimeError(
            f"rocshmem_get_peer_buffer on PE {me}: peer = {peer} has no address for {buf!r}"
        )
    return SymmetricBuffer(buf.nbytes, ptr=address, dtype=vars(buf).get("dtype"), own_data=False)


def rocshmem_get_heap_bases(ptr: _rocshmem4py._Memory) -> list[int]:
    """For each PE, the address at which this process sees its copy of `ptr`, or 0."""
    # Without a job the count is -1, and the one query raises.
    pes = max(_rocshmem4py.rocshmem_n_pes(), 1)
    return [_rocshmem4py.rocshmem_ptr(ptr, pe) for pe in range(pes)]


rocshmem_get_peer_ptr_table = rocshmem_get_heap_bases
