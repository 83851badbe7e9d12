#!/usr/bin/env python3
"""Measures what a stream call costs the calling thread from Python, beyond its cost from C.

One process makes the same calls from both languages, in alternating batches that are too short to
fill the stream's queue. It needs the installed wheel and `cc`, and fails if a call with plain
integers is more than a microsecond slower from Python.
"""

import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

import rocshmem4py as shmem
from rocshmem4py.cuda_core import Buffer, Device, system

BATCH, ROUNDS = 200, 300
LIMIT_US = 1.0


class Case(NamedTuple):
    """`source` names a variable of `main`."""

    label: str
    c_function: str
    function: str
    arguments: str
    source: str = "symmetric"
    plain: bool = True


PUT = "dest, source, 8, 0, stream"
CASES = [
    Case("Put, 8 B", "put", "putmem", PUT),
    Case("Put, source outside the heap", "put", "putmem", PUT, source="private"),
    Case(
        "Put with signal", "put_signal", "putmem_signal", "dest, source, 8, word, 1, 0, 0, stream"
    ),
    Case("Signal wait", "signal_wait", "signal_wait_until", "word, 3, 0, stream"),
    Case("Barrier", "barrier", "barrier_all", "stream"),
    Case("Float sum, 8 B", "sum", "float_sum_reduce", "0, dest, source, 2, stream"),
    Case(
        "Put, two SymmetricBuffers", "put", "putmem", "buffer, buffer2, 8, 0, stream", plain=False
    ),
    Case("Put, a DLPack array", "put", "putmem", "dest, array, 8, 0, stream", plain=False),
]


def build_c_side() -> ctypes.CDLL:
    prefix = subprocess.check_output([sys.executable, "-m", "rocshmem4py", "--prefix"], text=True)
    flags = [f"-I{prefix.strip()}/include", f"-L{prefix.strip()}/lib", "-lrocshmem"]
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("calls.c"), f"{folder}/calls.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, *flags, "-o", library], check=True)
        return ctypes.CDLL(library)


def measure(case: Case, c_side: ctypes.CDLL, names: dict[str, object]) -> tuple[float, float]:
    """The median microseconds of a call from C, and those that Python adds."""
    call = getattr(shmem, f"rocshmem_{case.function}_on_stream")
    names = names | {"source": names[case.source], "call": call}
    from_python = timeit.Timer(f"call({case.arguments})", globals=names)
    from_c = c_side[case.c_function]
    from_c.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * 4]
    arguments = [names[name] for name in ("dest", "source", "word", "stream")]
    c_times, python_times = [], []
    for _ in range(ROUNDS):
        shmem.hip_device_synchronize()
        start = time.perf_counter()
        from_c(BATCH, *arguments)
        c_times.append(time.perf_counter() - start)
        shmem.hip_device_synchronize()
        python_times.append(from_python.timeit(BATCH))
    # By pairs, so that a drift of the machine's speed cancels.
    extra = statistics.median(python - c for c, python in zip(c_times, python_times, strict=True))
    return statistics.median(c_times) / BATCH * 1e6, extra / BATCH * 1e6


def main() -> int:
    c_side = build_c_side()
    shmem.rocshmem_init()
    dest, source, word = (shmem.SymmetricBuffer(8) for _ in range(3))
    on_gpu = system.get_num_devices() > 0
    stream = Device().create_stream() if on_gpu else None
    on_device, on_host = Buffer.allocate(8) if on_gpu else None, ctypes.c_long()
    names: dict[str, object] = {
        "dest": dest.ptr,
        "symmetric": source.ptr,
        "private": on_device.handle if on_device else ctypes.addressof(on_host),
        "word": word.ptr,
        "stream": stream.handle if stream else 0,
        "buffer": dest,
        "buffer2": source,
        "array": source.view("int8"),
    }
    print("| Call, in microseconds | From C | Python adds | Ratio |\n|---|--:|--:|--:|")
    misses = []
    for case in CASES:
        c, extra = measure(case, c_side, names)
        print(f"| {case.label} | {c:.2f} | {extra:.2f} | {1 + extra / c:.2f} |")
        if case.plain and extra > LIMIT_US:
            misses.append(case.label)
    shmem.rocshmem_finalize()
    if misses:
        print(f"More than {LIMIT_US} microseconds slower:", "; ".join(misses), file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
