"""Compiling the benchmark against each library, and the command that starts each.

A build is the folder BUILDS/PLATFORM/NAME. It can be copied to another machine: ours has its own
copy of the library, its MPI plugin and the launcher, and the other libraries are found there.
"""

import importlib.util
import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .links import Link
from .options import Options
from .process import BenchError, Environment, execute, note
from .results import MPI, NVSHMEM, OSHMEM, PEERS

SOURCES = Path(__file__).resolve().parents[1] / "src"
BUILD_LIMIT_S = 900
COMPILERS = {"hip": ("HIPCC", "hipcc"), "cuda": ("NVCC", "nvcc"), "host": ("CXX", "c++")}
DEVICE_FILES = {"hip": "/dev/kfd", "cuda": "/dev/nvidiactl"}
WRAPPERS = {OSHMEM: "oshc++", MPI: "mpicxx"}
PLUGIN = "librocshmem_mpi_openmpi.so"

# Open MPI keeps to shared memory and loopback, and the program pins its own PEs.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self,vader",
    # In 4.1 this component crashes OpenSHMEM's finalize.
    "OMPI_MCA_osc": "^rdma",
    "UCX_TLS": "sm,self",
}


@dataclass(frozen=True)
class Build:
    folder: Path
    nvshmem: Path | None
    link: Link

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def platform(self) -> str:
        return self.folder.parent.name

    @property
    def setting(self) -> str:
        """Names its table."""
        return f"{self.platform}+{self.link.name}" if self.link.is_network else self.platform

    @property
    def program(self) -> str:
        return str(self.folder / "bench")

    def launcher(self, pes: int) -> list[str]:
        if self.name in WRAPPERS or self.link.is_network:
            run = "oshrun" if self.name == OSHMEM else "mpirun"
            return [run, "--oversubscribe", "--bind-to", "none", "-np", str(pes)]
        return [str(self.folder / "rocshmem-run"), "-n", str(pes)]

    def environment(self, heap: int) -> Environment:
        if self.name in WRAPPERS:
            return OPEN_MPI | self.link.variables | {"SHMEM_SYMMETRIC_SIZE": str(heap)}
        if self.name == NVSHMEM and self.nvshmem:
            return library_path(self.nvshmem / "lib") | {
                "NVSHMEM_SYMMETRIC_SIZE": str(heap),
                "NVSHMEM_REMOTE_TRANSPORT": "none",
                "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
            }
        ours = {"ROCSHMEM_PLATFORM": self.platform, "ROCSHMEM_HEAP_SIZE": str(heap)}
        network = OPEN_MPI | self.link.variables if self.link.is_network else {}
        return library_path(self.folder) | ours | network


def library_path(folder: Path) -> Environment:
    folders = filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(folders)}


def compiler(platform: str) -> list[str]:
    variable, default = COMPILERS[platform]
    return shlex.split(os.environ.get(variable) or default)


def platforms_here(options: Options) -> list[str]:
    """The first GPU platform that has a device, and the means to run on it, and then the host's."""
    if options.platform:
        return [options.platform]
    usable = (
        name
        for name, device in DEVICE_FILES.items()
        if Path(device).exists()
        and (shutil.which(compiler(name)[0]) or (options.builds and not options.prefix))
    )
    return [*list(usable)[:1], "host"]


def find_nvshmem(options: Options) -> Path | None:
    if options.nvshmem:
        return options.nvshmem
    spec = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nvshmem")
    return next(map(Path, spec.submodule_search_locations or []), None) if spec else None


def compile_commands(options: Options, platform: str) -> dict[str, list[str]]:
    """By the name of the build, less the output file."""
    language = {
        "hip": [f"--offload-arch={options.arch}", "-x", "hip"],
        "cuda": [f"-arch={options.arch}", "-x", "cu"],
        "host": [],
    }[platform]
    common = ["-O3", "-std=c++17", *language, str(SOURCES / "bench.cpp")]
    base, prefix = [*compiler(platform), *common], options.prefix
    commands = {options.name: [*base, f"-I{prefix}/include", f"-L{prefix}/lib", "-lrocshmem"]}
    if platform == "cuda" and not options.alone:
        if root := find_nvshmem(options):
            commands[NVSHMEM] = [
                *base,
                *("-DBENCH_NVSHMEM", "-rdc=true", f"-I{SOURCES}/adapters/nvshmem_shim"),
                *(f"-I{root}/include", f"-L{root}/lib"),
                *("-lnvshmem_device", "-l:libnvshmem_host.so.3"),
            ]
        else:
            note("NVSHMEM was not found, and is left out")
    if platform == "host" and not options.alone:
        for name, wrapper in WRAPPERS.items():
            # Only Open MPI has oshrun, and the launch options are its own.
            if shutil.which(wrapper) and shutil.which("oshrun"):
                commands[name] = [wrapper, *common, f"-DBENCH_{name.upper()}"]
            else:
                note(f"Open MPI's {wrapper} was not found, so {name} is left out")
    return commands


def compile_all(options: Options, prefix: Path, home: Path) -> None:
    """Fills `home`, which is BUILDS/PLATFORM."""

    def make(name: str, command: list[str]) -> None:
        folder = home / name
        folder.mkdir(parents=True, exist_ok=True)
        # A failed build must not leave an older program to run with the new library.
        (folder / "bench").unlink(missing_ok=True)
        if name not in WRAPPERS:
            shutil.copy(prefix / "bin" / "rocshmem-run", folder)
        if name not in PEERS:
            (folder / PLUGIN).unlink(missing_ok=True)
            for pattern in ("librocshmem.so.?", PLUGIN):
                for library in (prefix / "lib").glob(pattern):
                    shutil.copy(library, folder)
        execute([*command, "-o", str(folder / "bench")], {}, BUILD_LIMIT_S)

    commands = compile_commands(options, home.name)
    with ThreadPoolExecutor() as pool:
        list(pool.map(make, commands, commands.values()))


def choose(options: Options, home: Path, link: Link) -> list[Build]:
    """The builds in `home` that are to run over `link`, ours first."""
    if not link.serves(home.name):
        return []
    found = sorted(program.parent.name for program in home.glob("*/bench"))
    wanted = [name for name in options.only if name in found] if options.only else found
    wanted = [name for name in wanted if not (options.alone and name in PEERS)]
    if link.is_network:
        wanted = [name for name in wanted if name == MPI or (home / name / PLUGIN).exists()]
        # Only Open MPI has oshrun, and the launch options are its own.
        if set(wanted) <= {MPI} or not shutil.which("oshrun"):
            note(f"without Open MPI and its plugin, {home.name}+{link.name} is left out")
            return []
    nvshmem = find_nvshmem(options) if NVSHMEM in wanted else None
    if NVSHMEM in wanted and not nvshmem:
        raise BenchError("NVSHMEM was not found: give --nvshmem or --alone")
    return [Build(home / name, nvshmem, link) for name in sorted(wanted, key=PEERS.__contains__)]
