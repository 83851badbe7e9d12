#!/usr/bin/env python3
"""How much of a modelled card's bandwidth a kernel's 8 KiB puts get, each with a flag.

The card has 50 GB/s and 3 µs each way, slowed by each of the factors, since the stand-in runs the
kernel on the CPU. `cargo xtask test card::signals::256` builds all that this needs.
"""

import argparse
import itertools
import re
import sys
import tempfile
from pathlib import Path

from driver.process import BenchError, execute

TARGET = Path(__file__).resolve().parents[1] / "target"
MB_PER_S = 50_000
LATENCY_US = 3
PUTS = 4096
# The group of cases, and ROCSHMEM_RELAXED_PUT_ORDER.
FLAGS = {
    "signal": ("card_signals", "0"),
    "atomic": ("card_atomics", "0"),
    "atomic, relaxed order": ("card_atomics", "1"),
}


def share(options: argparse.Namespace, traits: str, flag: str, slowdown: int) -> float:
    group, relaxed = FLAGS[flag]
    with tempfile.TemporaryDirectory() as folder:
        environment = {
            "CARD_TRAITS": traits,
            "CARD_COUNT": "2",
            "CARD_LATENCY_US": str(LATENCY_US * slowdown),
            "CARD_MB_PER_S": str(MB_PER_S / slowdown),
            "LD_LIBRARY_PATH": str(options.standin / "hip7"),
            "ROCSHMEM_BACKEND": "gda",
            "ROCSHMEM_BOOTSTRAP_SOCKET_IFNAME": "lo",
            "ROCSHMEM_DISABLE_MIXED_IPC": "1",
            "ROCSHMEM_PLATFORM": "hip",
            "ROCSHMEM_RELAXED_PUT_ORDER": relaxed,
            "SUITE_FOLDER": folder,
            "SUITE_PES": "2",
            "SUITE_PUTS": str(PUTS),
            "SUITE_RANK_VARIABLE": "RANK",
        }
        launch = [str(options.prefix / "bin/rocshmem-run"), "-n", "2"]
        card = ["env", f"LD_PRELOAD={options.work / 'host/card.so'}"]
        program = [str(options.work / "hip7/device"), group]
        output = execute(launch + card + program, environment, limit=120)
    found = re.search(r"put (\d+) bytes in (\d+) modelled us", output)
    if not found:
        raise BenchError(f"the program gave no time:\n{output}")
    return int(found[1]) / int(found[2]) / (MB_PER_S / slowdown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, default=TARGET / "stage-filtered")
    parser.add_argument("--work", type=Path, default=TARGET / "suite-filtered")
    parser.add_argument("--standin", type=Path, default=TARGET / "standin")
    parser.add_argument("--traits", nargs="+", default=["", "pollara", "thor"])
    parser.add_argument("--slowdowns", type=int, nargs="+", default=[1000, 300, 100])
    options = parser.parse_args()
    print("| Card | Flag |", *(f"{factor} times slower |" for factor in options.slowdowns))
    print("|---" * (2 + len(options.slowdowns)) + "|")
    for traits, flag in itertools.product(options.traits, FLAGS):
        shares = (share(options, traits, flag, factor) for factor in options.slowdowns)
        print(f"| {traits or 'plain'}, modelled | {flag} |", *(f"{it:.2f} |" for it in shares))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
