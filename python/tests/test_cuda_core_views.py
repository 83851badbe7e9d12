"""StridedMemoryView over host arrays, which need no GPU."""

import array
import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest
from rocshmem4py.cuda_core import Stream
from rocshmem4py.cuda_core.utils import (
    NotAnArrayError,
    StridedMemoryView,
    args_viewable_as_strided_memory,
)


class OldDlpack:
    """A producer from before DLPack had versions."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


class Interface:
    def __init__(self, source, **changes):
        self.source = source
        self.__array_interface__ = source.__array_interface__ | changes


protocols = pytest.mark.parametrize("wrap", [np.asarray, OldDlpack, memoryview, Interface])
CUBE = np.arange(60, dtype=np.int16).reshape(3, 4, 5)
LAYOUTS = {
    "whole": CUBE,
    "offset": CUBE[1:],
    "transposed": CUBE.T,
    "gaps": CUBE[:, :, ::2],
    "reversed": CUBE[::-1],
    "one row of many": CUBE[::3, 1:2],
    "column": CUBE[:, 0, 0],
    "scalar": CUBE[1, 2, 3, ...],
}


@protocols
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_leads_to_the_same_elements(wrap, layout):
    source = LAYOUTS[layout]
    view = StridedMemoryView(wrap(source), -1)
    assert (view.shape, view.size, view.nbytes) == (source.shape, source.size, source.nbytes)
    assert view.is_contiguous == source.flags.c_contiguous
    assert (view.device_id, view.is_device_accessible, view.readonly) == (-1, False, False)
    for position, index in enumerate(np.ndindex(source.shape)):
        offset = position if view.strides is None else int(np.dot(index, view.strides))
        assert ctypes.c_int16.from_address(view.ptr + 2 * offset).value == source[index]


@protocols
def test_empty_array_is_contiguous(wrap):
    view = StridedMemoryView(wrap(CUBE.T[:, :0]), -1)
    assert (view.shape, view.nbytes, view.is_contiguous) == ((5, 0, 3), 0, True)


@protocols
@pytest.mark.parametrize("letter", "?bBhHiIlLqQefdFD")
def test_element_type(wrap, letter):
    dtype = np.dtype(letter)
    view = StridedMemoryView(wrap(np.zeros(3, dtype)), -1)
    assert (view.dtype, view.itemsize) == (dtype, dtype.itemsize)
    assert (view.element_type.name, view.element_type.typestr) == (dtype.name, dtype.str)


@pytest.mark.parametrize("dtype", [">f4", "M8[s]", "S3", "U2", "i2,f8", [("Odd", "i1")]])
def test_types_that_dlpack_lacks_are_still_bytes(dtype):
    source = np.zeros(5, dtype)
    view = StridedMemoryView(source, -1)
    assert (view.ptr, view.nbytes, view.element_type) == (source.ctypes.data, source.nbytes, None)
    assert view.dtype.itemsize == source.itemsize


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, Interface])
@pytest.mark.parametrize("dtype", ["O", [("a", "i8"), ("b", [("c", "O")])]])
def test_python_objects_are_refused(wrap, dtype):
    with pytest.raises(BufferError, match="not plain data"):
        StridedMemoryView(wrap(np.zeros(2, dtype)), -1)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, Interface])
def test_read_only(wrap):
    source = np.frombuffer(b"abcd", np.uint8)
    view = StridedMemoryView(wrap(source), -1)
    assert view.readonly
    assert ctypes.string_at(view.ptr, view.nbytes) == b"abcd"


@pytest.mark.parametrize(
    ("source", "name", "readonly"),
    [
        (b"bytes", "uint8", True),
        (bytearray(b"bytearray"), "uint8", False),
        (array.array("d", [1, 2]), "float64", False),
        ((ctypes.c_int32 * 3)(1, 2, 3), "int32", False),
        (ctypes.c_uint64(7), "uint64", False),
    ],
)
def test_standard_library_buffers(source, name, readonly):
    view = StridedMemoryView.synchronized(source)
    assert (view.element_type.name, view.readonly, view.is_contiguous) == (name, readonly, True)
    assert ctypes.string_at(view.ptr, view.nbytes) == bytes(source)
    assert view.exporting_obj is source


def test_array_interface_over_a_buffer():
    view = StridedMemoryView(Interface(np.zeros(2, "u1"), data=b"abcd", offset=1), -1)
    assert (ctypes.string_at(view.ptr, view.nbytes), view.readonly) == (b"bc", True)


def test_view_stops_a_bytearray_from_moving():
    source = bytearray(8)
    view = StridedMemoryView(source, -1)
    with pytest.raises(BufferError):
        source.extend(bytes(4096))
    del view
    source.extend(bytes(4096))


@protocols
def test_view_keeps_the_array_and_then_lets_go(wrap):
    source = np.arange(4)
    alive = weakref.ref(source)
    gc.disable()  # A cycle would delay the release.
    try:
        view = StridedMemoryView(wrap(source), -1)
        del source
        assert alive() is not None
        del view
        assert alive() is None
    finally:
        gc.enable()


def test_view_keeps_an_array_that_only_the_capsule_holds():
    made = []

    class Temporary(OldDlpack):
        def __dlpack__(self, stream=None):
            made.append(weakref.ref(fresh := np.arange(4)))
            return fresh.__dlpack__()

    view = StridedMemoryView(Temporary(CUBE), -1)
    assert made[0]() is not None
    del view
    assert made[0]() is None


@protocols
def test_views_leak_no_references(wrap):
    source = np.arange(4)
    wrapped = wrap(source)
    before = sys.getrefcount(source), sys.getrefcount(wrapped)
    for _ in range(100):
        StridedMemoryView(wrapped, -1)
    assert (sys.getrefcount(source), sys.getrefcount(wrapped)) == before


@pytest.mark.parametrize("stream", [0, 0x1234, Stream.from_handle(0x1234)])
def test_host_arrays_take_any_stream(stream):
    assert StridedMemoryView(CUBE, stream).ptr == CUBE.ctypes.data


@pytest.mark.parametrize(
    ("source", "stream", "error", "text"),
    [
        (CUBE, None, BufferError, "stream_ptr"),
        (CUBE, -2, ValueError, "stream"),
        (CUBE, "0", TypeError, "stream"),
        ([1, 2], -1, RuntimeError, "'list' is not an array"),
        (7, -1, TypeError, "'int' is not an array"),
        (Interface(CUBE, strides=(40, 10, 3)), -1, BufferError, "whole elements"),
        (Interface(CUBE, strides=(2,)), -1, BufferError, "describes no array"),
        (Interface(CUBE, shape=(-1,)), -1, BufferError, "describes no array"),
        (ctypes.pointer(ctypes.c_int64()), -1, BufferError, "ctypes pointer"),
        (ctypes.c_char_p(b"text"), -1, BufferError, "ctypes pointer"),
        (Interface(CUBE, mask=CUBE), -1, BufferError, "masked"),
    ],
)
def test_bad_arguments(source, stream, error, text):
    with pytest.raises(error, match=text):
        StridedMemoryView(source, stream)


def test_none_is_an_empty_view_but_no_array_to_wait_for():
    assert (StridedMemoryView().ptr, StridedMemoryView().nbytes) == (0, 0)
    with pytest.raises(NotAnArrayError):
        StridedMemoryView.synchronized(None)


def test_decorator_wraps_only_the_chosen_positions():
    @args_viewable_as_strided_memory((1, 2))
    def function(plain, chosen, by_keyword):
        """Its own text."""
        return plain, chosen.view(-1), by_keyword

    plain, view, by_keyword = function(CUBE, CUBE[1], by_keyword=CUBE)
    assert plain is CUBE and by_keyword is CUBE and view.shape == (4, 5)
    assert (function.__name__, function.__doc__) == ("function", "Its own text.")
