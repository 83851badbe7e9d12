"""torch and CuPy on the heap. On the host platform, torch's tensors are the CPU's."""

import gc

import pytest
import rocshmem4py as shmem
from pe_support import LEFT, ME, ON_GPU, PES, RIGHT, WORLD, assert_holds, pattern, settle, symmetric
from rocshmem4py.interop import torch as interop

DEVICE = "cuda" if ON_GPU else "cpu"


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch", reason="needs torch")
    if ON_GPU and not torch.cuda.is_available():
        pytest.skip("needs torch for this GPU")
    return torch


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


def test_peer_tensors_and_bases(filled):
    tensor = filled(pattern(ME).reshape(3, 11))
    peer = interop.get_peer_tensor(tensor, RIGHT)
    assert peer.tolist() == pattern(RIGHT).reshape(3, 11).tolist()
    assert hasattr(peer, "__symm_tensor__") == (RIGHT == ME)
    assert interop.get_heap_bases(tensor)[RIGHT].item() == peer.data_ptr()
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
    floats = tensor.float()
    for error, text, mistake in [
        (ValueError, "nbytes", lambda: interop.put(tensor, tensor[1:], ME)),
        (ValueError, "not contiguous", lambda: interop.get(tensor[::2], tensor[::2], ME)),
        (ValueError, "not a symmetric address", lambda: interop.put(floats, tensor, ME)),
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
