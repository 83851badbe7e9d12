#!/usr/bin/env python3
"""Draws the plots and prints the tables of earlier runs, from their CSV files."""

import argparse
import sys
from pathlib import Path

from driver import plots, report
from driver.process import BenchError
from driver.results import Results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="their samples are pooled")
    parser.add_argument("--out", type=Path, help="where the plots go (default: by the first file)")
    options = parser.parse_args()
    results = Results()
    for file in options.files:
        results.read(file)
    print(report.render(results, [], markdown=True), end="")
    out = options.out or options.files[0].parent
    out.mkdir(parents=True, exist_ok=True)
    plots.draw(results, out)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, ImportError) as failure:
        sys.exit(f"bench: {failure}")
