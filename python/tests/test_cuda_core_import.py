"""What importing and installing do to a fresh interpreter."""

import os
import subprocess
import sys
import textwrap

import pytest


def run(program, folder, **variables):
    """Runs `program` with `folder` first on its module path."""
    command = [sys.executable, "-c", textwrap.dedent(program)]
    subprocess.run(command, cwd=folder, env=os.environ | variables, timeout=60, check=True)


@pytest.fixture
def nvidia_packages(tmp_path):
    (tmp_path / "cuda").mkdir()
    for name in ("__init__", "core", "bindings"):
        (tmp_path / "cuda" / f"{name}.py").write_text("real = True")
    return tmp_path


def test_host_arrays_load_nothing(tmp_path):
    program = """
        import sys
        from rocshmem4py.cuda_core.utils import StridedMemoryView

        view = StridedMemoryView.synchronized(b"abc")
        assert (view.nbytes, view.element_type.name) == (3, "uint8")
        assert not {"cuda.core", "numpy", "hip"} & sys.modules.keys()
        maps = open("/proc/self/maps").read()
        assert "libamdhip64" not in maps and "libcuda.so" not in maps
        assert view.dtype == sys.modules["numpy"].uint8
    """
    run(program, tmp_path)


def test_install_gives_every_name_one_module(tmp_path):
    program = """
        from rocshmem4py import cuda_core

        assert cuda_core.install() and cuda_core.install()
        import cuda.core.experimental.utils, cuda.core.system, cuda.core.typing
        from cuda.core.experimental import Device
        from cuda.core.utils import StridedMemoryView

        assert cuda.core is cuda_core and Device is cuda_core.Device
        assert cuda.core.experimental.utils.StridedMemoryView is StridedMemoryView
        assert isinstance(cuda.core.Stream.from_handle(0), cuda.core.typing.IsStreamT)
    """
    run(program, tmp_path)


def test_install_leaves_an_imported_package(nvidia_packages):
    program = """
        import cuda.core
        from rocshmem4py import cuda_core

        assert not cuda_core.install()
        from cuda.core import real
        assert cuda.core.real
    """
    run(program, nvidia_packages)


def test_install_leaves_the_rest_of_the_namespace(nvidia_packages):
    program = """
        from rocshmem4py import cuda_core

        assert cuda_core.install()
        import cuda.bindings, cuda.core
        assert cuda.bindings.real and cuda.core is cuda_core
    """
    run(program, nvidia_packages)


def test_host_platform_hides_the_gpu(tmp_path):
    program = """
        import os, pytest, rocshmem4py
        from rocshmem4py.cuda_core import Buffer, system

        assert system.get_num_devices() == 0
        rocshmem4py.rocshmem_init_attr(0, 1, rocshmem4py.rocshmem_get_uniqueid())
        del os.environ["ROCSHMEM_PLATFORM"]  # The job now decides.
        with pytest.raises(RuntimeError, match="the host platform has none"):
            Buffer.allocate(8)
        rocshmem4py.rocshmem_finalize()
    """
    run(program, tmp_path, ROCSHMEM_PLATFORM="host")


def test_symmetric_buffer_outlives_finalize(tmp_path):
    program = """
        import rocshmem4py
        from rocshmem4py.cuda_core import SymmetricMemoryResource
        from rocshmem4py.cuda_core.utils import StridedMemoryView

        rocshmem4py.rocshmem_init_attr(0, 1, rocshmem4py.rocshmem_get_uniqueid())
        closed, kept = (SymmetricMemoryResource().allocate(8) for _ in range(2))
        before = repr(StridedMemoryView(kept, -1))
        rocshmem4py.rocshmem_finalize()
        closed.close()
        view = StridedMemoryView(kept, -1)
        assert repr(view) == before
    """
    run(program, tmp_path)
