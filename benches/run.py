#!/usr/bin/env python3
"""Builds the benchmark, runs it on rocshmem-rs and NVSHMEM in turn, and compares them."""

import argparse
import importlib.util
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().with_name("bench.cpp")
MIB = 1 << 20
BUILD_LIMIT_S = 600
MPS_LIMIT_S = 30

Environment = dict[str, str]


class BenchError(Exception):
    """A failure that needs no traceback."""


class Options(argparse.Namespace):
    prefix: Path
    nvshmem: Path | None
    alone: bool
    platform: str
    pes: int
    mps: bool
    rounds: int
    max_mib: int
    limit: int
    sweep: bool
    build_only: bool
    cases: list[str]


class Point(NamedTuple):
    case: str
    size: int

    def __str__(self) -> str:
        for unit, scale in (("MiB", MIB), ("KiB", 1024), ("B", 1)):
            if self.size >= scale and self.size % scale == 0:
                return f"{self.case} {self.size // scale} {unit}"
        return self.case


class Timing(NamedTuple):
    """Microseconds per call; the spread is half the interquartile range."""

    median: float
    spread: float

    @staticmethod
    def of(samples: list[float]) -> "Timing":
        low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
        return Timing(median, (high - low) / 2)

    def __str__(self) -> str:
        return f"{self.median:.2f} ±{self.spread / self.median:4.0%}"


@dataclass
class Library:
    """One build of the benchmark, and what it has measured."""

    name: str
    compile: list[str]
    environment: Environment
    samples: dict[Point, dict[str, list[float]]] = field(default_factory=dict)

    def record(self, output: str) -> None:
        for line in output.splitlines():
            if line.startswith("result "):
                _, case, size, variant, *times = line.split()
                variants = self.samples.setdefault(Point(case, int(size)), {})
                variants.setdefault(variant, []).extend(map(float, times))

    def best(self, point: Point) -> Timing:
        """The fastest of the library's ways to make the call."""
        variants = self.samples[point].items()
        return min(Timing.of(times) for name, times in variants if name != "driver")

    def driver_copy(self, point: Point) -> Timing | None:
        times = self.samples[point].get("driver")
        return Timing.of(times) if times else None


def parse_options() -> Options:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--prefix", type=Path, required=True, help="where rocshmem-rs is installed")
    peer = parser.add_mutually_exclusive_group().add_argument
    peer("--nvshmem", type=Path, help="NVSHMEM's root (default: Python's nvidia.nvshmem)")
    peer("--alone", action="store_true", help="leave NVSHMEM out")
    add(
        "--platform",
        choices=["hip", "cuda", "host"],
        default=default_platform(),
        help="default: the first whose compiler is found, here %(default)s",
    )
    add("-n", dest="pes", type=int, default=2, help="how many PEs (default: 2)")
    add("--mps", action="store_true", help="share one NVIDIA GPU through a private MPS daemon")
    add("--rounds", type=int, default=3, help="launches of each library (default: 3)")
    add("--max-mib", type=int, default=256, help="skip larger sizes (default: 256)")
    add("--limit", type=int, default=120, help="seconds allowed for a launch (default: 120)")
    add("--sweep", action="store_true", help="time every power of two from 8 B")
    add("--build-only", action="store_true", help="only compile, which needs no GPU")
    add("cases", nargs="*", help="the cases to run, from README.md (default: all)")
    options = parser.parse_intermixed_args(namespace=Options())
    if options.pes < 2:
        parser.error("-n must be 2 or more")
    if min(options.rounds, options.max_mib, options.limit) < 1:
        parser.error("--rounds, --max-mib and --limit must be 1 or more")
    if options.platform != "cuda" and (options.mps or options.nvshmem):
        parser.error("--mps and --nvshmem need --platform cuda")
    options.prefix = options.prefix.resolve()
    return options


def compiler(platform: str) -> list[str]:
    variable, default = {
        "hip": ("HIPCC", "hipcc"),
        "cuda": ("NVCC", "nvcc"),
        "host": ("CXX", "c++"),
    }[platform]
    return shlex.split(os.environ.get(variable) or default)


def default_platform() -> str:
    return next((name for name in ("hip", "cuda") if shutil.which(compiler(name)[0])), "host")


def find_nvshmem() -> Path | None:
    spec = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nvshmem")
    return next(map(Path, spec.submodule_search_locations or []), None) if spec else None


def library_path(directory: Path) -> str:
    return os.pathsep.join(filter(None, [str(directory), os.environ.get("LD_LIBRARY_PATH")]))


def choose_libraries(options: Options) -> list[Library]:
    """Ours, and then NVSHMEM if it takes part."""
    language = {"hip": ["-x", "hip"], "cuda": ["-arch=native", "-x", "cu"], "host": []}
    base = [*compiler(options.platform), "-O3", "-std=c++17", *language[options.platform]]
    # Two buffers, each for the largest transfer or the largest alltoall, and room to spare.
    buffer_mib = max(min(options.max_mib, 256), min(options.max_mib, 64) * options.pes)
    heap = str((2 * buffer_mib + 64) * MIB)
    prefix = options.prefix
    ours = Library(
        "rocshmem-rs",
        [*base, str(SOURCE), f"-I{prefix}/include", f"-L{prefix}/lib", "-lrocshmem"],
        {
            "LD_LIBRARY_PATH": library_path(prefix / "lib"),
            "ROCSHMEM_PLATFORM": options.platform,
            "ROCSHMEM_HEAP_SIZE": heap,
        },
    )
    if options.platform != "cuda" or options.alone:
        return [ours]
    root = options.nvshmem or find_nvshmem()
    if root is None:
        note("NVSHMEM was not found, so rocshmem-rs runs alone")
        return [ours]
    flags = ["-DBENCH_NVSHMEM", "-rdc=true", f"-I{root}/include", f"-L{root}/lib"]
    peer = Library(
        "NVSHMEM",
        [*base, str(SOURCE), *flags, "-lnvshmem_device", "-l:libnvshmem_host.so.3"],
        {
            "LD_LIBRARY_PATH": library_path(root / "lib"),
            "NVSHMEM_SYMMETRIC_SIZE": heap,
            "NVSHMEM_REMOTE_TRANSPORT": "none",
            "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
        },
    )
    if options.mps:
        # NCCL refuses two ranks on one GPU.
        peer.environment["NVSHMEM_DISABLE_NCCL"] = "1"
    return [ours, peer]


def note(message: str) -> None:
    print(f"run.py: {message}", file=sys.stderr, flush=True)


def execute(command: list[str], environment: Environment, limit: int, text: str = "") -> str:
    """Runs a command with `text` as its input, and returns its output."""
    # A file rather than a pipe, which a daemon that the command starts would hold open.
    with tempfile.TemporaryFile("w+") as output:
        try:
            status = subprocess.run(
                command,
                env=os.environ | environment,
                input=text.encode(),
                stdout=output,
                timeout=limit,
                check=False,
            ).returncode
            problem = f"failed with status {status}" if status else None
        except subprocess.TimeoutExpired:
            problem = f"took more than {limit} s"
        output.seek(0)
        printed = output.read()
    if problem:
        last = "".join(f"\nits last output was: {line}" for line in printed.splitlines()[-1:])
        raise BenchError(f"{shlex.join(command)} {problem}{last}")
    return printed


@contextmanager
def private_mps(work: Path, pes: int) -> Iterator[Environment]:
    """Runs an MPS daemon that only our PEs can find, and yields their environment."""
    directory = work / "mps"
    directory.mkdir()
    paths = {"CUDA_MPS_PIPE_DIRECTORY": str(directory), "CUDA_MPS_LOG_DIRECTORY": str(directory)}
    execute(["nvidia-cuda-mps-control", "-d"], paths, MPS_LIMIT_S)
    try:
        # NVSHMEM runs its collectives only if the shares add up to at most the whole GPU.
        yield paths | {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": str(max(100 // pes, 1))}
    finally:
        try:
            execute(["nvidia-cuda-mps-control"], paths, MPS_LIMIT_S, "quit\n")
        except BenchError as error:
            # Raising would hide the results, or the failure that brought us here.
            note(f"the MPS daemon may still be running: {error}")


def build(libraries: list[Library], work: Path) -> None:
    commands = [[*library.compile, "-o", str(work / library.name)] for library in libraries]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda command: execute(command, {}, BUILD_LIMIT_S), commands))


def measure(libraries: list[Library], work: Path, options: Options) -> None:
    launcher = [str(options.prefix / "bin" / "rocshmem-run"), "-n", str(options.pes)]
    no_sharing: Environment = {}
    with private_mps(work, options.pes) if options.mps else nullcontext(no_sharing) as sharing:
        for turn in range(options.rounds):
            # Going first or second must favour neither.
            for library in reversed(libraries) if turn % 2 else libraries:
                program = work / library.name
                sizes = [str(options.max_mib * MIB), "sweep" if options.sweep else "usual"]
                command = [*launcher, str(program), f"{program}.{turn}", *sizes, *options.cases]
                library.record(execute(command, library.environment | sharing, options.limit))


def speedup(ours: Timing, other: Timing) -> float:
    return other.median / ours.median


def print_table(ours: Library, peer: Library | None) -> None:
    rows = [["case", ours.name, "GB/s", "driver copy", "ratio"]]
    rows[0] += [peer.name, "ratio"] if peer else []
    for point in ours.samples:
        timing = ours.best(point)
        rate = f"{point.size / timing.median / 1000:.1f}" if point.size >= MIB else ""
        row = [str(point), str(timing), rate]
        for other in [ours.driver_copy(point), *([peer.best(point)] if peer else [])]:
            row += [str(other), f"{speedup(timing, other):.2f}"] if other else ["", ""]
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        padded = map(str.rjust, cells, widths[1:])
        print("   ".join([name.ljust(widths[0]), *padded]).rstrip())


def print_verdict(target: str, least: float, ratios: dict[Point, float]) -> None:
    """A target that covers several points is judged by the worst."""
    if not ratios:
        print(f"SKIP  {target} >= {least}: not measured")
        return
    point = min(ratios, key=ratios.__getitem__)
    word = "PASS" if ratios[point] >= least else "MISS"
    where = f" at worst ({point}), {max(ratios.values()):.2f} at best" if len(ratios) > 1 else ""
    print(f"{word}  {target} >= {least}: {ratios[point]:.3f}{where}")


def print_verdicts(ours: Library, peer: Library | None) -> None:
    def against_peer(*cases: str) -> dict[Point, float]:
        points = (point for point in ours.samples if point.case in cases)
        return {p: speedup(ours.best(p), peer.best(p)) for p in points} if peer else {}

    large = Point("put", 256 * MIB)
    copy = ours.driver_copy(large) if large in ours.samples else None
    against_copy = {large: speedup(ours.best(large), copy)} if copy else {}
    print_verdict("256 MiB stream put against a driver copy", 0.95, against_copy)
    signals = against_peer("put_signal", "put_signal_add")
    print_verdict("stream put-with-signal against NVSHMEM", 1.5, signals)
    print_verdict("host barrier against NVSHMEM", 5, against_peer("host_barrier"))
    for shape in ("1x256", "16x512"):
        ratios = against_peer(f"wg_put_{shape}")
        # A sweep adds sizes that time little but the launch.
        large_puts = {point: ratio for point, ratio in ratios.items() if point.size >= 4 * MIB}
        print_verdict(f"work-group put from {shape} threads against NVSHMEM", 2, large_puts)
    # A larger message that is clearly faster means that a threshold between two methods is wrong.
    growth = {
        larger: min(ours.best(larger).median / ours.best(point).median for point in smaller)
        for larger in ours.samples
        if (smaller := [p for p in ours.samples if p.case == larger.case and p.size < larger.size])
    }
    print_verdict("time of a message over that of any smaller one", 0.8, growth)


def report(libraries: list[Library], options: Options) -> None:
    ours, peer = libraries[0], libraries[1] if len(libraries) > 1 else None
    print(f"{options.pes} PEs on the {options.platform} platform{', under MPS' * options.mps}.")
    print("Microseconds per call: median ± half the interquartile range.")
    print(f"A ratio above 1 means that {ours.name} is faster.\n")
    print_table(ours, peer)
    print()
    print_verdicts(ours, peer)


def main() -> None:
    options = parse_options()
    # Unwind on TERM too, so that the MPS daemon is stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    libraries = choose_libraries(options)
    with tempfile.TemporaryDirectory(prefix="rocshmem-bench-") as directory:
        start = time.monotonic()
        build(libraries, Path(directory))
        built = time.monotonic()
        note(f"built in {built - start:.0f} s")
        if not options.build_only:
            measure(libraries, Path(directory), options)
            note(f"measured in {time.monotonic() - built:.0f} s")
            report(libraries, options)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as failure:
        sys.exit(f"run.py: {failure}")
