"""What the wheel holds, and building against it."""

import inspect
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import rocshmem4py
from jobs import ROOT, SCRIPTS, Jobs, need

HERE = Path(__file__).parent
PLUGIN = r"librocshmem_\w+\.so"


def folder(jobs, name):
    return Path(jobs.command(sys.executable, "-m", "rocshmem4py", f"--{name}").strip())


def test_the_example_in_the_readme(host_jobs):
    source, printed = re.search(
        r"```python\n(.*?)```.*?```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S
    ).groups()
    (host_jobs.folder / "ring.py").write_text(source)
    output = host_jobs.python("ring.py", pes=2, PYTHONUNBUFFERED="")
    assert sorted(output.splitlines()) == printed.splitlines()


def test_auditwheel_confirms_the_tag(host_jobs):
    # It would judge the machine's MPI and verbs too, so the plugins have the next test.
    whole = Path(os.environ["ROCSHMEM_TEST_WHEEL"])
    wheel = host_jobs.folder / whole.name
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(wheel, "w") as copy:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("RECORD"):
                data = re.sub(rf"(?m)^.*{PLUGIN},.*\n", "", data.decode())
            if not re.search(PLUGIN, name):
                copy.writestr(name, data)
    report = " ".join(host_jobs.command(sys.executable, "-m", "auditwheel", "show", wheel).split())
    glibc = int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', report)[1])
    # A newer system can only build for its own kind, and the wheel must then say so.
    tag = "manylinux_2_34" if glibc <= 34 else "linux"
    assert wheel.name.endswith(f"-cp310-abi3-{tag}_x86_64.whl")
    assert glibc <= 34 or int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1]) > 36


def test_a_plugin_needs_only_the_tags_libraries_and_its_own(host_jobs):
    own = {"mpi_openmpi": {"libmpi"}, "mpi_mpich": {"libmpich"}, "verbs": {"libibverbs"}}
    own["ofi"] = set()  # It opens libfabric by itself.
    is_portable = "manylinux" in os.environ["ROCSHMEM_TEST_WHEEL"]
    for name, libraries in own.items():
        plugin = folder(host_jobs, "library") / f"librocshmem_{name}.so"
        need(plugin.exists(), plugin.name)
        report = host_jobs.command("readelf", "--dynamic", "--version-info", plugin)
        needed = set(re.findall(r"Shared library: \[(.*?)\.so", report))
        assert needed - {"libc", "libgcc_s", "ld-linux-x86-64"} == libraries
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", report))) <= 34 or not is_portable


def test_the_tools_and_the_kernels_are_inside(host_jobs):
    report = host_jobs.command(SCRIPTS / "rocshmem_info")
    assert "gfx" in report and rocshmem4py.__rocshmem_version__ in report
    assert "Passed with 2 PEs" in host_jobs.command(SCRIPTS / "rocshmem_info", "--check")
    listing = host_jobs.command(sys.executable, "-m", "rocshmem4py")
    folders = dict(re.findall(r"(?m)^(\w+): (.*)", listing))
    for name, file in {
        "include": "rocshmem/rocshmem.h",
        "library": "librocshmem_device.bc",
        "cmake": "rocshmem-config.cmake",
        "pkgconfig": "rocshmem.pc",
    }.items():
        assert Path(folders[name], file).is_file()


def test_pip_builds_kernels_where_there_is_no_clang(host_jobs):
    # This cargo runs only the library's build script, and then ends the build.
    xtask = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "debug/xtask")
    need(shutil.which("rustc") and xtask.exists(), "Rust")
    here, tools = host_jobs.folder, host_jobs.folder / "bin"
    host_jobs.command("rustc", "--edition=2024", ROOT / "build.rs", "-obuild-script")
    scripts = dict.fromkeys(["apt-get", "apt-cache", "sudo", "micromamba"], 'echo >"$0.ran"')
    scripts["cargo"] = f'[ $1 = xtask ] && shift && exec "{xtask}" "$@"; "{here}/build-script"'
    tools.mkdir()
    for name, text in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{text}\nexit 1\n")
        (tools / name).chmod(0o755)
    output = host_jobs.command(
        *[sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT],
        status=1,
        PATH=tools,
        ROCM_PATH=here,
        HIP_PATH=here,
        ROCSHMEM_CLANG="",
        ROCSHMEM_GPU_TARGETS="gfx942",
        CARGO_MANIFEST_DIR=ROOT / "xtask",
        CARGO_TARGET_DIR=here / "target",
        OUT_DIR=here,
    )
    assert list(tools.glob("*.ran")) == []
    assert (here / "images.rs").exists(), output
    assert re.findall(r'\("(\w+)", ', (here / "images.rs").read_text()) == [
        "gfx942",
        "sm_70",
        "sm_90",
    ]
    kernels = re.findall(r"(\w+)\.kd\b", host_jobs.command("readelf", "-sW", "kernels-gfx942"))
    entries = re.findall(r"\.entry (\w+)", (here / "kernels-sm_90").read_text())
    assert set(kernels) & set(entries), output


def test_all_that_is_public_has_a_docstring():
    public = {name: getattr(rocshmem4py, name) for name in rocshmem4py.__all__}
    assert [name for name, item in public.items() if callable(item) and not item.__doc__] == []
    assert [name for name, item in public.items() if inspect.ismodule(item)] == []


def test_the_stubs_match_and_serve_a_user(host_jobs):
    (host_jobs.folder / "allowed").write_text("_rocshmem4py.__all__\n_rocshmem4py._typed\n")
    host_jobs.command(sys.executable, "-m", "mypy.stubtest", "_rocshmem4py", "--allowlist=allowed")
    (host_jobs.folder / "user.py").write_text(
        "from rocshmem4py import SymmetricBuffer, rocshmem_long_atomic_fetch, rocshmem_putmem\n"
        "rocshmem_putmem(SymmetricBuffer(8), b'x', 1, 0)\n"
        "text: str = rocshmem_long_atomic_fetch(8, 0)\n"
    )
    report = host_jobs.command(sys.executable, "-m", "mypy", "--strict", "user.py", status=1)
    assert re.findall(r"user.py:(\d): error", report) == ["3"]


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    """Built by CMake against the wheel. It finds the library through LD_LIBRARY_PATH."""
    need(shutil.which("cmake"), "cmake")
    jobs = Jobs("host", tmp_path_factory.mktemp("extension"))
    (jobs.folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(extension CXX)
        set(CMAKE_SKIP_RPATH ON)
        find_package(rocshmem REQUIRED)
        add_library(extension MODULE {HERE / "extension.cpp"})
        target_link_libraries(extension roc::rocshmem)
    """)
    jobs.command("cmake", ".", f"-Drocshmem_DIR={folder(jobs, 'cmake')}")
    jobs.command("cmake", "--build", ".")
    return jobs.folder / "libextension.so"


@pytest.mark.parametrize("first", ["python", "extension"])
def test_python_and_an_extension_share_one_job(host_jobs, extension, first):
    def script():
        import ctypes

        extension = ctypes.CDLL(os.environ["EXTENSION"])
        extension.start()
        me, buffer = shmem.rocshmem_my_pe(), shmem.SymmetricBuffer(8)
        assert (extension.my_pe(), shmem.rocshmem_n_pes()) == (me, 2)
        extension.put(ctypes.c_void_p(buffer.ptr), ctypes.c_long(40 + me), 1 - me)
        shmem.rocshmem_barrier_all()
        assert shmem.rocshmem_long_atomic_fetch(buffer, me) == 41 - me
        with open("/proc/self/maps") as maps:
            print(*{line.split()[-1] for line in maps if "librocshmem" in line})
        shmem.rocshmem_finalize()

    own = folder(host_jobs, "library") / "librocshmem.so.3"
    users = Path(shutil.copy(own, host_jobs.folder))
    loader = f"import ctypes; ctypes.CDLL({str(extension)!r})" if first == "extension" else ""
    output = host_jobs.script(
        script,
        before=loader,
        EXTENSION=extension,
        LD_LIBRARY_PATH=users.parent,
        PYTHONUNBUFFERED="",
    )
    assert output.split() == [str(own if first == "python" else users)] * 2


def test_queue_pairs(host_jobs):
    def script():
        shmem.rocshmem_init()
        vendor = shmem.QpInfoVendor
        common = "sq_buf sq_prod cq_buf base_heap sq_depth cq_depth lkey rkey qpn "
        own = {
            vendor.IONIC: "ionic_db ionic_dbval ionic_sq_mask ionic_cq_mask ionic_udma_idx",
            vendor.BNXT: "bnxt_dbr",
            vendor.MLX5: "mlx5_dbrec mlx5_bf",
        }
        assert shmem.rocshmem_qp_introspect_provider() == vendor.BNXT
        for peer, (maker, fields) in enumerate(own.items()):
            info, names = shmem.rocshmem_query_qp_info(peer, 1), (common + fields).split()
            assert info.vendor == maker
            assert [getattr(info, name) for name in names] == list(range(1, len(names) + 1))
        with raises(AttributeError, "bnxt_dbr"):
            _ = info.bnxt_dbr
        with raises(ValueError, "peer = 3"):
            shmem.rocshmem_query_qp_info(3, 1)
        assert shmem.rocshmem_query_qp_info(0, 2) is None
        shmem.rocshmem_finalize()

    assert rocshmem4py.rocshmem_query_qp_info(99, 1) is None
    assert rocshmem4py.rocshmem_qp_introspect_provider() == rocshmem4py.QpInfoVendor.UNKNOWN
    include = folder(host_jobs, "include")
    host_jobs.command(
        "c++", "-shared", "-fPIC", "-I", include, HERE / "queue_pairs.cpp", "-omock.so"
    )
    host_jobs.script(script, pes=3, LD_PRELOAD=host_jobs.folder / "mock.so")
