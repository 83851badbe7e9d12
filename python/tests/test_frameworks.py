"""torch and CuPy on the heap. On the host platform, torch's tensors are the CPU's."""

import gc

import pytest
import rocshmem4py as shmem
from pe_support import (
    LEFT,
    ME,
    ON_GPU,
    PES,
    RIGHT,
    WORLD,
    assert_holds,
    needs_gpu,
    pattern,
    settle,
    symmetric,
)
from rocshmem4py.interop import torch as interop

DEVICE = "cuda" if ON_GPU else "cpu"


@pytest.fixture
def cupy():
    if not ON_GPU:
        pytest.skip("needs a GPU platform")
    return pytest.importorskip("cupy", reason="needs CuPy")


@pytest.fixture
def filled(torch):
    def filled(values, dtype=torch.int32):
        tensor = interop.create_tensor(values.shape, dtype)
        tensor.copy_(torch.from_numpy(values))
        settle()
        return tensor

    return filled


@pytest.mark.parametrize("name", ["bool", "bfloat16", "complex64", "float8_e4m3fn", "int64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 3)])
def test_create_and_free(torch, shape, name):
    tensor = interop.create_tensor(shape, getattr(torch, name))
    assert (tensor.shape, tensor.dtype, tensor.device.type) == (shape, getattr(torch, name), DEVICE)
    assert tensor.__symm_tensor__ is True
    assert tensor.numel() == 0 or tensor.data_ptr() == tensor._symm_buf.ptr
    interop.free_tensor(tensor)
    with pytest.raises(ValueError, match="not a symmetric tensor"):
        interop.free_tensor(tensor)
    with pytest.raises(ValueError, match="freed"):
        interop.put(tensor, tensor, ME)


def test_a_slice_keeps_the_memory(torch):
    gc.collect()
    tensor = interop.create_tensor((1 << 20,), torch.int32)
    address, tail = tensor.data_ptr(), tensor[5:].detach()
    del tensor
    assert interop.create_tensor((1 << 20,), torch.int32).data_ptr() != address
    del tail
    assert interop.create_tensor((1 << 20,), torch.int32).data_ptr() == address


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_slice_outlives_the_free(torch, requires_grad):
    gc.collect()
    tensor = interop.create_tensor((1 << 20,), torch.float32).fill_(ME + 1)
    address, tail = tensor.data_ptr(), tensor[5:].detach()
    interop.free_tensor(tensor.requires_grad_(requires_grad))
    other = interop.create_tensor((1 << 20,), torch.float32).zero_()
    assert (tensor.numel(), tail[:2].tolist()) == (0, [ME + 1] * 2)
    del tail
    assert interop.create_tensor((1 << 20,), torch.float32).data_ptr() == address
    interop.free_tensor(other)


WRITES = {
    "put": lambda dst, src: interop.put(dst, src, ME),
    "get": lambda dst, src: interop.get(dst, src, ME),
    "alltoall": lambda dst, src: interop.alltoall(WORLD, dst, src),
    "broadcast": lambda dst, src: interop.broadcast(WORLD, dst, src, 0),
    "reduce": lambda dst, src: interop.reduce(WORLD, dst, src),
    "reduce_scatter": lambda dst, src: interop.reduce_scatter(WORLD, dst[:1], src),
}


@pytest.mark.parametrize("name", [*WRITES, "getmem"])
def test_autograd_notices_a_write(torch, filled, name):
    dst, src = (filled(pattern(pe, PES), torch.float32) for pe in (-1, ME))
    weight = torch.ones(PES, device=DEVICE, requires_grad=True)
    stale, sound = (weight * dst).sum(), (weight * src).sum()
    WRITES.get(name, lambda *pair: shmem.rocshmem_getmem(*pair, 4, ME))(dst, src)
    sound.backward()
    assert weight.grad.tolist() == pattern(ME, PES).tolist()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()
    settle()


@pytest.mark.skipif(PES == 1, reason="needs a peer")
def test_autograd_ignores_a_write_to_a_peer(torch, filled):
    inbox, sent = (filled(pattern(pe, 4), torch.int32) for pe in (-1, ME))
    loss = (torch.ones(4, device=DEVICE, requires_grad=True) * inbox).sum()
    interop.put(inbox, sent, RIGHT)
    shmem.rocshmem_putmem(inbox, sent, 16, RIGHT)
    shmem.rocshmem_int_atomic_add(inbox, 0, RIGHT)
    settle()
    loss.backward()
    assert inbox.tolist() == pattern(LEFT, 4).tolist()


@pytest.mark.parametrize("name", WRITES)
def test_types_must_match(torch, name):
    dst, src = (interop.create_tensor(PES, dtype) for dtype in (torch.float16, torch.bfloat16))
    text = f"{name} on PE {ME}: src holds torch.bfloat16, but dst torch.float16"
    with pytest.raises(TypeError, match=text):
        WRITES[name](dst, src)


def test_inference_mode(torch):
    with torch.inference_mode():
        tensor = interop.create_tensor(3, torch.int32).fill_(ME + 1)
        interop.reduce(WORLD, tensor, tensor)
    assert tensor.tolist() == [PES * (PES + 1) // 2] * 3
    interop.free_tensor(tensor)


@needs_gpu
@pytest.mark.parametrize("how", ["named", "current", "handle", "as an array", "pinned"])
def test_a_temporary_lives_until_another_stream_has_used_it(torch, filled, how):
    count, side = 1 << 16, torch.cuda.Stream()
    place = {"pin_memory": True} if how == "pinned" else {"device": DEVICE}
    total = filled(pattern(-1, count))
    junk, source = (torch.full((count,), n, dtype=torch.int32, **place) for n in (99, ME + 1))
    settle()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        if how == "current":
            interop.reduce(WORLD, total, source)
    if how == "as an array":
        shmem.rocshmem_int_sum_reduce_on_stream(WORLD, total, source, count, side.cuda_stream)
    elif how != "current":
        interop.reduce(WORLD, total, source, stream=side.cuda_stream if how == "handle" else side)
    del source
    junk = [torch.full((count,), 99, dtype=torch.int32, **place) for _ in range(20)]
    settle()
    assert total.unique().tolist() == [PES * (PES + 1) // 2]
    del junk


@needs_gpu
@pytest.mark.parametrize("how", ["current", "named", "handle"])
def test_a_graphs_temporary_lives_until_it_is_used(torch, how):
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    given, total = (torch.zeros(1 << 16, dtype=torch.int32, device=DEVICE) for _ in range(2))
    torch.cuda._sleep(1)
    settle()
    with torch.cuda.graph(graph):
        source = given + ME
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(20_000_000)
        stream = {"current": None, "named": side, "handle": side.cuda_stream}[how]
        interop.reduce(WORLD, total, source, stream=stream)
        del source
        torch.full_like(given, 99)
        torch.cuda.current_stream().wait_stream(side)
    for turn in range(3):
        given.fill_(turn)
        graph.replay()
        assert total.unique().tolist() == [PES * turn + sum(range(PES))]
    settle()


@needs_gpu
def test_a_graph_keeps_its_symmetric_tensors(torch, filled):
    graph, source = torch.cuda.CUDAGraph(), filled(pattern(ME, 1 << 16))
    total = torch.empty_like(source)
    with torch.cuda.graph(graph):
        interop.reduce(WORLD, total, source)
    del source
    settle()
    later = [filled(pattern(-1, 1 << 16)) for _ in range(4)]
    graph.replay()
    assert total.tolist() == sum(pattern(pe, 1 << 16) for pe in range(PES)).tolist()
    settle()
    del later


@needs_gpu
def test_a_graph_averages_and_gathers(torch):
    graph, whole = torch.cuda.CUDAGraph(), torch.zeros(PES, 33, device=DEVICE)
    given = torch.zeros_like(whole)
    with torch.cuda.graph(graph):
        interop.reduce_scatter(WORLD, whole[ME], given, "avg")
        interop.allgather(WORLD, whole, whole[ME])
    for turn in range(3):
        values = [pattern(pe, PES * 33, turn) for pe in range(PES)]
        given.copy_(torch.from_numpy(values[ME]).view_as(given))
        graph.replay()
        assert whole.ravel().tolist() == (sum(values) / PES).tolist()
    settle()


def test_peer_tensors_and_bases(filled):
    tensor = filled(pattern(ME).reshape(3, 11))
    peer = interop.get_peer_tensor(tensor, RIGHT)
    assert peer.tolist() == pattern(RIGHT).reshape(3, 11).tolist()
    assert hasattr(peer, "__symm_tensor__") == (RIGHT == ME)
    assert interop.get_heap_bases(tensor)[RIGHT].item() == peer.data_ptr()
    assert interop.get_peer_ptr_table(tensor)[RIGHT].item() == peer.data_ptr()
    settle()


def test_put_and_get_follow_the_current_stream(torch, filled):
    inbox = filled(pattern(-1))
    with torch.cuda.stream(torch.cuda.Stream() if ON_GPU else None):
        sent, got = torch.zeros_like(inbox), torch.zeros_like(inbox)
        data = torch.from_numpy(pattern(ME)).to(DEVICE)
        if ON_GPU:
            torch.cuda._sleep(20_000_000)
        sent.copy_(data)
        interop.put(inbox, sent, RIGHT)
        interop.barrier_all(torch.cuda.current_stream() if ON_GPU else None)
        interop.get(got, inbox, RIGHT)
        assert (inbox.tolist(), got.tolist()) == (pattern(LEFT).tolist(), pattern(ME).tolist())
    settle()


def test_alltoall_and_broadcast(filled):
    source, dest = filled(pattern(ME, PES)), filled(pattern(-1, PES))
    interop.alltoall(WORLD, dest, source)
    assert dest.tolist() == [pattern(pe, PES)[ME] for pe in range(PES)]
    interop.broadcast(WORLD, dest, source, PES - 1)
    assert dest.tolist() == pattern(PES - 1, PES).tolist()
    settle()


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "int64"])
def test_reductions(torch, filled, name):
    values = [pattern(pe, 4 * PES) % 5 for pe in range(PES)]
    tensor = filled(values[ME], getattr(torch, name))
    part = tensor.new_empty(4)
    interop.reduce_scatter(WORLD, part, tensor, "max")
    interop.reduce(WORLD, tensor, tensor)
    assert part.tolist() == list(map(max, zip(*values, strict=True)))[4 * ME :][:4]
    assert tensor.tolist() == sum(values).tolist()
    settle()


def test_mistakes(torch, filled):
    tensor = filled(pattern(ME, 4 * PES))
    floats, waves = tensor.float(), tensor.cfloat()
    for error, text, mistake in [
        (ValueError, "nbytes", lambda: interop.put(tensor, tensor[1:], ME)),
        (ValueError, "not a symmetric address", lambda: interop.put(floats, floats, ME)),
        (ValueError, "lazy conjugate", lambda: interop.broadcast(WORLD, waves, waves.conj(), 0)),
        (TypeError, "not a tensor", lambda: interop.put(tensor, [1], ME)),
        (ValueError, "not a member", lambda: interop.alltoall(-1, tensor, tensor)),
        (TypeError, "holds", lambda: interop.reduce(WORLD, tensor, floats)),
        (ValueError, "op = 'xor'", lambda: interop.reduce(WORLD, floats, floats, "xor")),
        (ValueError, "not a symmetric tensor", lambda: interop.get_peer_tensor(floats, ME)),
        (ValueError, "negative", lambda: interop.create_tensor((-1,), torch.int8)),
        (TypeError, "dtype", lambda: interop.create_tensor((1,), "int8")),
    ]:
        with pytest.raises(error, match=text):
            mistake()


def test_a_plain_tensor_is_the_local_side(torch, stream):
    buffer, sent = symmetric(pattern(-1)), torch.from_numpy(pattern(ME)).to(DEVICE)
    shmem.rocshmem_putmem(buffer, sent + 0, buffer.size, RIGHT)
    assert_holds(buffer, pattern(LEFT))
    shmem.rocshmem_getmem_on_stream(sent.zero_(), buffer, buffer.size, ME, stream)
    settle()
    assert sent.tolist() == pattern(LEFT).tolist()
    assert torch.from_dlpack(buffer.view(torch.int32)).tolist() == sent.tolist()


def test_cupy_views_the_heap_and_lends_its_streams(cupy):
    buffer = symmetric(pattern(-1))
    view = cupy.from_dlpack(buffer.view("int32"))
    assert view.data.ptr == buffer.ptr
    with cupy.cuda.Stream(non_blocking=True) as stream:
        sent = cupy.asarray(pattern(ME))
        shmem.rocshmem_putmem_on_stream(view, sent, sent.nbytes, RIGHT, stream)
        shmem.rocshmem_barrier_all_on_stream(stream)
        assert view.tolist() == pattern(LEFT).tolist()
    settle()
