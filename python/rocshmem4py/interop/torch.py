"""Symmetric torch tensors, and stream calls on them.

The module imports without torch. `stream=None` is torch's current stream. On the host platform the
tensors are CPU tensors, and the calls run at once. A tensor may be any view, and its elements count
in the order of `flatten()`. One that is not contiguous costs a copy or a list of its pages.

Under any of torch's allocators, a tensor may be dropped as soon as the call returns. A graph
keeps its calls' symmetric tensors; others follow torch's rule for the operands of a graph. A write
to this PE's `dst` raises its version, so autograd refuses a saved tensor that has changed.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING

import _rocshmem4py
from _rocshmem4py import ROCSHMEM_CMP_GE, ROCSHMEM_SIGNAL_ADD

from .._buffer import (
    SymmetricBuffer,
    rocshmem_get_heap_bases,
    rocshmem_get_peer_buffer,
    trim_segments,
)
from . import _torch_memory, _traced, _views
from ._call import TensorCall, import_torch, plain_calls, reduction
from ._torch_memory import mem_pool, register, unregister

if TYPE_CHECKING:
    import torch

    from ._call import Stream

__all__ = [
    "allgather",
    "alltoall",
    "alltoallv",
    "barrier_all",
    "broadcast",
    "create_tensor",
    "free_tensor",
    "get",
    "get_heap_bases",
    "get_peer_ptr_table",
    "get_peer_tensor",
    "mem_pool",
    "put",
    "put_pages",
    "put_signal",
    "reduce",
    "reduce_scatter",
    "register",
    "signal",
    "unregister",
    "wait_signal",
]

_NO_SIGNAL = (None, 0, ROCSHMEM_SIGNAL_ADD)


def _wrap(buffer: SymmetricBuffer, shape: Iterable[int], dtype: torch.dtype) -> torch.Tensor:
    """The tensor's storage holds the buffer, so every view of the tensor does."""
    # By way of bytes, since DLPack lacks some of torch's types.
    memory = import_torch().from_dlpack(buffer)
    return memory.new_empty(0, dtype=dtype).set_(memory.untyped_storage(), 0, tuple(shape))


def _buffer(call: str, tensor: torch.Tensor) -> SymmetricBuffer:
    import_torch()
    buffer = getattr(tensor, "_symm_buf", None)
    if not isinstance(buffer, SymmetricBuffer):
        raise ValueError(f"{call}: not a symmetric tensor from create_tensor, or freed already")
    return buffer


def create_tensor(shape: int | Iterable[int], dtype: torch.dtype) -> torch.Tensor:
    """Allocates an uninitialised symmetric tensor. Collective.

    Its memory returns by `free_tensor`, or once every PE has dropped it and all views of it.
    """
    dtype_type = import_torch().dtype
    if not isinstance(dtype, dtype_type):
        raise TypeError(f"create_tensor: dtype = {dtype!r} is not a torch.dtype")
    extents = [operator.index(n) for n in (shape if isinstance(shape, Iterable) else [shape])]
    if any(extent < 0 for extent in extents):
        raise ValueError(f"create_tensor: shape = {shape} has a negative extent")
    buffer = SymmetricBuffer(max(math.prod(extents) * dtype.itemsize, 1), dtype=dtype)
    tensor = _wrap(buffer, extents, dtype)
    vars(tensor).update(__symm_tensor__=True, _symm_buf=buffer)
    return tensor


def free_tensor(tensor: torch.Tensor) -> None:
    """Frees a tensor from `create_tensor`, and leaves it with no elements. Collective.

    Other views of it stay valid, and the memory returns once every PE has dropped them.
    """
    _buffer("free_tensor", tensor).free()
    with import_torch().inference_mode():  # In which any tensor may be changed.
        tensor.set_()
    vars(tensor).update(__symm_tensor__=False, _symm_buf=None)
    trim_segments()


def get_peer_tensor(tensor: torch.Tensor, peer: int) -> torch.Tensor:
    """The copy of `tensor` on `peer`, as a view that keeps it allocated; itself for this PE.

    Raises:
        ValueError: The tensor is neither from `create_tensor` nor from a `mem_pool`.
        RuntimeError: This process has no address for it.
    """
    if _torch_memory.is_pooled(tensor):
        return _torch_memory.pooled_on(tensor, peer)
    if _torch_memory.is_registered(tensor):
        raise ValueError(
            "get_peer_tensor: the tensor is registered, and no view could keep the peer's memory; "
            "use put and get, or get_heap_bases"
        )
    own = _buffer("get_peer_tensor", tensor)
    theirs = rocshmem_get_peer_buffer(own, peer)
    return tensor if theirs is own else _wrap(theirs, tensor.shape, tensor.dtype)


def get_heap_bases(tensor: torch.Tensor) -> torch.Tensor:
    """Each PE's address of `tensor`, as this process sees it, in an `int64` tensor beside it."""
    is_torchs = _torch_memory.is_pooled(tensor) or _torch_memory.is_registered(tensor)
    memory = tensor.data_ptr() if is_torchs else _buffer("get_heap_bases", tensor)
    addresses = rocshmem_get_heap_bases(memory)
    return import_torch().tensor(addresses, dtype=import_torch().int64, device=tensor.device)


get_peer_ptr_table = get_heap_bases


def _check_signal(call: TensorCall, signal: torch.Tensor) -> None:
    if signal.numel() != 1 or signal.dtype not in (call.torch.int64, call.torch.uint64):
        raise call.error("signal is not one 64-bit integer")


def _bits(signal: torch.Tensor, value: int) -> int:
    """A signal word is unsigned, so a negative `value` of an `int64` wraps around."""
    return value + (1 << 64) if signal.dtype.is_signed and -(1 << 63) <= value < 0 else value


def _update(
    call: TensorCall, signal: torch.Tensor, value: int, sig_op: int, peer: int
) -> tuple[int, int, int]:
    """The three arguments that describe the update of a signal."""
    _check_signal(call, signal)
    return call.write_on(peer, signal), _bits(signal, value), sig_op


def _put_view(
    call: TensorCall,
    dst: torch.Tensor,
    src: torch.Tensor,
    update: tuple[int | None, int, int],
    peer: int,
) -> None:
    """Only the elements of `dst` may change, so each run of them is a page."""
    call.check_view("dst", dst, is_written=True)
    length = _views.page_length(dst)
    with call.on_stream():
        in_order = call.torch.arange(dst.numel() // length, device=dst.device)
        places = _views.pages(dst, length, in_order[:1])
    count, page_bytes = len(in_order), length * dst.element_size()
    written = call.write_on(peer, dst), _views.span(dst) // length, places.data_ptr()
    read = call.read("src", src), count, in_order.data_ptr()
    put = _rocshmem4py.rocshmemx_put_pages_on_stream
    put(*written, *read, "int64", count, page_bytes, *update, peer, call.handle)


def put(dst: torch.Tensor, src: torch.Tensor, peer: int, stream: Stream = None) -> None:
    """Copies `src`, any tensor of the same type and size, to the symmetric `dst` on `peer`."""
    call = TensorCall("put", stream, dst=dst, src=src)
    call.check_pair(dst, src)
    if dst.is_contiguous():
        addresses = call.write_on(peer, dst), call.read("src", src)
        _rocshmem4py.rocshmem_putmem_on_stream(*addresses, dst.nbytes, peer, call.handle)
    else:
        _put_view(call, dst, src, _NO_SIGNAL, peer)
    call.finish()


def put_signal(
    dst: torch.Tensor,
    src: torch.Tensor,
    signal: torch.Tensor,
    peer: int,
    *,
    value: int = 1,
    sig_op: int = ROCSHMEM_SIGNAL_ADD,
    stream: Stream = None,
) -> None:
    """A `put`, and once all of it has arrived, a `signal`."""
    call = TensorCall("put_signal", stream, dst=dst, src=src, signal=signal)
    call.check_pair(dst, src)
    update = _update(call, signal, value, sig_op, peer)
    if dst.is_contiguous():
        transfer = call.write_on(peer, dst), call.read("src", src), dst.nbytes
        _rocshmem4py.rocshmem_putmem_signal_on_stream(*transfer, *update, peer, call.handle)
    else:
        _put_view(call, dst, src, update, peer)
    call.finish()


def signal(
    signal: torch.Tensor,
    peer: int,
    *,
    value: int = 1,
    sig_op: int = ROCSHMEM_SIGNAL_ADD,
    stream: Stream = None,
) -> None:
    """Adds `value` to `signal` on `peer`, or with `ROCSHMEM_SIGNAL_SET` stores it there.

    `signal` is one symmetric 64-bit integer, such as an element of a larger tensor.
    """
    call = TensorCall("signal", stream, signal=signal)
    update = _update(call, signal, value, sig_op, peer)
    nothing = update[0], update[0], 0
    _rocshmem4py.rocshmem_putmem_signal_on_stream(*nothing, *update, peer, call.handle)
    call.finish()


def wait_signal(
    signal: torch.Tensor, value: int, cmp: int = ROCSHMEM_CMP_GE, stream: Stream = None
) -> None:
    """Holds the stream until this PE's `signal` compares with `value`, both unsigned, by `cmp`."""
    call = TensorCall("wait_signal", stream, signal=signal)
    _check_signal(call, signal)
    wait = _rocshmem4py.rocshmem_signal_wait_until_on_stream
    wait(signal.data_ptr(), cmp, _bits(signal, value), call.handle)
    call.finish()


def _row_length(call: TensorCall, dst: torch.Tensor, src: torch.Tensor, rows: str) -> int:
    call.check_types(dst, src)
    if dst.dim() == 0 or src.dim() == 0:
        raise call.error(f"dst or src is a scalar, which has no {rows}")
    if (shape := tuple(src.shape[1:])) != (wanted := tuple(dst.shape[1:])):
        raise call.error(f"src has {rows} of shape {shape}, but dst {wanted}")
    return math.prod(shape)


def put_pages(
    dst: torch.Tensor,
    dst_index: torch.Tensor,
    src: torch.Tensor,
    src_index: torch.Tensor,
    peer: int,
    *,
    signal: torch.Tensor | None = None,
    value: int = 1,
    sig_op: int = ROCSHMEM_SIGNAL_ADD,
    stream: Stream = None,
) -> None:
    """Does `dst[dst_index] = src[src_index]` for the symmetric `dst` on `peer`.

    The indices are `int32` or `int64` tensors that only the stream reads, so a graph can be
    replayed with others. One that is negative or too large is an error. Once all pages have
    arrived, `value` is added to `signal` on `peer`, a symmetric 64-bit integer, or with
    `ROCSHMEM_SIGNAL_SET` stored there.
    """
    tensors = {"dst": dst, "dst_index": dst_index, "src": src, "src_index": src_index}
    if signal is not None:
        tensors["signal"] = signal
    call = TensorCall("put_pages", stream, **tensors)
    if src_index.dtype != dst_index.dtype:
        problem = f"src_index holds {src_index.dtype}, dst_index {dst_index.dtype}"
        raise call.error(problem, TypeError)
    length = _row_length(call, dst, src, "pages")
    if (count := src_index.numel()) != dst_index.numel():
        raise call.error(f"src_index has {count} elements, dst_index {dst_index.numel()}")
    update = _NO_SIGNAL if signal is None else _update(call, signal, value, sig_op, peer)
    dst_pages, src_pages = _torch_memory.pages_on(dst, peer), src.shape[0]
    if length and not (dst.is_contiguous() and src.is_contiguous()):
        if dst_index.is_floating_point() or dst_index.element_size() < 4:
            raise call.error(f"dst_index holds {dst_index.dtype}, not int32 or int64", TypeError)
        for name, tensor in tensors.items():
            call.check_view(name, tensor, is_written=name == "dst")
        length = _views.page_length(dst, src, first=1)
        dst_pages, src_pages = _views.span(dst) // length, _views.span(src) // length
        with call.on_stream():
            dst_index = _views.pages_of_rows(dst, length, dst_index)
            src_index = _views.pages_of_rows(src, length, src_index)
    _rocshmem4py.rocshmemx_put_pages_on_stream(
        *(call.write_on(peer, dst), dst_pages, call.read("dst_index", dst_index)),
        *(src.data_ptr(), src_pages, call.read("src_index", src_index)),
        str(dst_index.dtype).removeprefix("torch."),
        *(dst_index.numel(), length * dst.element_size(), *update, peer, call.handle),
    )
    call.finish()


def get(dst: torch.Tensor, src: torch.Tensor, peer: int, stream: Stream = None) -> None:
    """Copies the symmetric `src` on `peer` to `dst`, any tensor of the same type and size.

    If `src` is not contiguous, the memory between its elements is fetched too.
    """
    call = TensorCall("get", stream, dst=dst, src=src)
    call.check_pair(dst, src)
    fetch = _rocshmem4py.rocshmem_getmem_on_stream
    if src.is_contiguous():
        fetch(call.write("dst", dst), src.data_ptr(), dst.nbytes, peer, call.handle)
    else:
        call.check_view("src", src)
        call.check_view("dst", dst, is_written=True)
        with call.on_stream():
            whole = src.new_empty(_views.span(src))
            fetch(whole.data_ptr(), src.data_ptr(), whole.nbytes, peer, call.handle)
            dst.copy_(whole.as_strided(src.shape, src.stride()).reshape(dst.shape))
    call.finish()


def barrier_all(stream: Stream = None) -> None:
    """Holds the stream until every PE's has come to its barrier."""
    _rocshmem4py.rocshmem_barrier_all_on_stream(TensorCall("barrier_all", stream).handle)


def allgather(team: int, dst: torch.Tensor, src: torch.Tensor, stream: Stream = None) -> None:
    """Member `i`'s `src` becomes chunk `i` of every member's `dst`. It may be that chunk."""
    if stream is None and plain_calls().allgather(team, dst, src):
        return
    call = TensorCall("allgather", stream, dst=dst, src=src)
    if dst.nbytes != (wanted := src.nbytes * call.members(team)):
        raise call.error(f"dst.nbytes = {dst.nbytes}, but src calls for {wanted}")
    call.check_types(dst, src)
    addresses = call.write("dst", dst), call.read("src", src)
    _rocshmem4py.rocshmemx_allgather_on_stream(team, *addresses, src.nbytes, call.handle)
    call.finish()


def alltoall(team: int, dst: torch.Tensor, src: torch.Tensor, stream: Stream = None) -> None:
    """Chunk `j` of member `i`'s `src` becomes chunk `i` of member `j`'s `dst`."""
    call = TensorCall("alltoall", stream, dst=dst, src=src)
    call.check_pair(dst, src)
    if dst.nbytes % (members := call.members(team)):
        raise call.error(f"nbytes = {dst.nbytes} is not divisible among {members} PEs")
    buffers = call.write("dst", dst), call.read("src", src), dst.nbytes // members
    _rocshmem4py.rocshmem_alltoallmem_on_stream(team, *buffers, call.handle)
    call.finish()


def alltoallv(
    team: int,
    dst: torch.Tensor,
    dst_counts: torch.Tensor,
    src: torch.Tensor,
    src_counts: torch.Tensor,
    stream: Stream = None,
) -> None:
    """Sends `src_counts[j]` rows of `src` to member `j`; `dst_counts[i]` counts those from `i`.

    The rows lie in rank order at the start of `src` and of `dst`, which may have more. The counts
    are `int64` tensors that only the stream reads, so a graph can be replayed with others. If they
    are negative or overrun any member's tensor, it is an error and nothing is written.
    """
    counts = {"dst_counts": dst_counts, "src_counts": src_counts}
    call = TensorCall("alltoallv", stream, dst=dst, src=src, **counts)
    members = call.members(team)
    for name, tensor in counts.items():
        if tensor.dtype != call.torch.int64:
            raise call.error(f"{name} holds {tensor.dtype}, not torch.int64", TypeError)
        if tensor.numel() != members:
            raise call.error(f"{name} has {tensor.numel()} elements for {members} PEs")
    row_bytes = _row_length(call, dst, src, "rows") * dst.element_size()
    _rocshmem4py.rocshmemx_alltoallv_on_stream(
        team,
        *(call.write("dst", dst), dst.shape[0], call.write("dst_counts", dst_counts)),
        *(call.read("src", src), src.shape[0], call.read("src_counts", src_counts)),
        *(row_bytes, call.handle),
    )
    call.finish()


def broadcast(
    team: int, dst: torch.Tensor, src: torch.Tensor, pe_root: int, stream: Stream = None
) -> None:
    """Copies `src` of the member of rank `pe_root` to every member's `dst`, the root's too."""
    call = TensorCall("broadcast", stream, dst=dst, src=src)
    call.check_pair(dst, src)
    buffers = call.write("dst", dst), call.read("src", src), dst.nbytes
    _rocshmem4py.rocshmem_broadcastmem_on_stream(team, *buffers, pe_root, call.handle)
    call.finish()


def _reduce(call: TensorCall, team: int, dst: torch.Tensor, src: torch.Tensor, op: str) -> None:
    if not (isinstance(op, str) and (launch := reduction(call.name, dst.dtype, op))):
        raise call.error(f"there is no op = {op!r} for {dst.dtype}")
    launch(team, call.write("dst", dst), call.read("src", src), dst.numel(), call.handle)
    call.finish()


def reduce(
    team: int, dst: torch.Tensor, src: torch.Tensor, op: str = "sum", stream: Stream = None
) -> None:
    """Combines every member's `src` into every member's `dst`, which may be the same tensor.

    `op` is "sum", "prod", "min" or "max"; for floats "avg"; or for integers "and", "or" or "xor".
    """
    if stream is None and plain_calls().reduce(team, dst, src, op):
        return
    call = TensorCall("reduce", stream, dst=dst, src=src)
    call.check_pair(dst, src)
    _reduce(call, team, dst, src, op)


def reduce_scatter(
    team: int, dst: torch.Tensor, src: torch.Tensor, op: str = "sum", stream: Stream = None
) -> None:
    """As `reduce`, but `src` has a chunk for each member, and member `i` gets only chunk `i`."""
    if stream is None and plain_calls().reduce_scatter(team, dst, src, op):
        return
    call = TensorCall("reduce_scatter", stream, dst=dst, src=src)
    call.check_pair(dst, src, call.members(team))
    _reduce(call, team, dst, src, op)


_traced.redirect(put, put_signal, put_pages, get, signal, wait_signal, barrier_all)
_traced.redirect(allgather, alltoall, alltoallv, broadcast, reduce, reduce_scatter)
