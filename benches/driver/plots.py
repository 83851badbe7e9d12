"""Latency and bandwidth against size, and the headline ratios, as SVG. This needs matplotlib."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .results import KIB, MIB, MPI, NVSHMEM, OSHMEM, PEERS, Point, Results, Series, Table, size_text

# matplotlib is optional, so its types are too.
Axes = Any
Figure = Any

OUR_COLOURS = ["#c8401e", "#8e44ad", "#d99a00", "#1a9c9c"]
PEER_COLOURS = {NVSHMEM: "#2563b0", OSHMEM: "#2563b0", MPI: "#222222"}
GREY = "#777777"

# One row for each kind of work, whether we win it or not.
GPU_HEADLINES = {
    Point("put", 8): "Stream put, 8 B",
    Point("put", 256 * MIB): "Stream put, 256 MiB",
    Point("put_signal", 8): "Stream put with signal, 8 B",
    Point("barrier", 0): "Stream barrier",
    Point("sum", KIB): "Stream sum, 1 KiB",
    Point("alltoall", KIB): "Stream alltoall, 1 KiB",
    Point("wg_put_16x512", 256 * MIB): "Work-group put, 16 blocks, 256 MiB",
    Point("wave_put_1", 7408): "Wave put, 7,408 B",
    Point("device_fetch_add", 8): "Fetch-add in a kernel",
    Point("device_ping_pong", 8): "Ping-pong in a kernel",
    Point("device_barrier", 0): "Barrier in a kernel",
    Point("experts", 0): "Expert dispatch and combine",
}
HOST_HEADLINES = {
    Point("host_put", 8): "Put and quiet, 8 B",
    Point("host_put", MIB): "Put and quiet, 1 MiB",
    Point("host_fetch_add", 8): "Fetch-add",
    Point("host_ping_pong", 8): "Ping-pong",
    Point("host_barrier", 0): "Barrier",
    Point("host_sum", 8): "Sum, 8 B",
    Point("host_sum", MIB): "Sum, 1 MiB",
}


def new_figure(width: float, height: float) -> Figure:
    # Text stays text, and the same results give the same file.
    style = {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    style |= {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.min_exponent": 6,
    }
    importlib.import_module("matplotlib").rcParams.update(style)
    figures = importlib.import_module("matplotlib.figure")
    return figures.Figure(figsize=(width, height), layout="constrained")


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw_case(axes: Axes, table: Table, points: list[Point], y: Callable[[Series], float]) -> None:
    def line(series: list[Series | None], label: str, colour: str, style: str) -> None:
        found = [(p.size, y(one)) for p, one in zip(points, series, strict=True) if one]
        if found:
            axes.plot(*zip(*found, strict=True), style, label=label, color=colour, markersize=3)

    for index, build in enumerate(table.builds):
        colour = PEER_COLOURS.get(build, OUR_COLOURS[index % len(OUR_COLOURS)])
        line([table.best(build, point) for point in points], build, colour, "o-")
    line([table.floor(point) for point in points], "plain copy", GREY, ":")
    axes.set_xscale("log", base=2)
    ticks = [32**power for power in range(7) if points[0].size <= 32**power <= points[-1].size]
    axes.set_xticks(ticks, map(size_text, ticks))
    axes.set_title(points[0].case)
    axes.grid(alpha=0.25)


def draw_sizes(table: Table, folder: Path) -> None:
    """A panel for each case that has three sizes or more."""
    cases: dict[str, list[Point]] = {}
    for point in sorted(table.points, key=lambda point: point.size):
        cases.setdefault(point.case, []).append(point)
    order = dict.fromkeys(point.case for point in table.points)
    panels = [cases[case] for case in order if len(cases[case]) > 2]
    if not panels:
        return
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    kinds: list[tuple[str, str, str, Callable[[Series], float]]] = [
        ("latency", "µs a call", "log", lambda series: series.median),
        ("bandwidth", "GB/s", "linear", lambda series: series.gigabytes_per_second),
    ]
    for kind, unit, scale, y in kinds:
        figure = new_figure(3.6 * columns, 2.5 * rows + 0.3)
        for index, points in enumerate(panels):
            axes = figure.add_subplot(rows, columns, index + 1, yscale=scale, ylabel=unit)
            draw_case(axes, table, points, y)
        figure.axes[0].legend(frameon=False)
        figure.suptitle(f"{kind.capitalize()} on the {table.platform} platform, {table.pes} PEs")
        save(figure, folder / f"{kind}-{table.platform}-{table.pes}.svg")


def speedup(table: Table, point: Point) -> float | None:
    ours, peer = table.best(table.ours[0], point), table.best_peer(point)
    return peer.median / ours.median if ours and peer else None


def draw_headline(tables: list[Table], path: Path) -> None:
    """The tables are of one platform, and each gets a bar in every row."""
    titles = HOST_HEADLINES if tables[0].platform == "host" else GPU_HEADLINES
    rows = [point for point in titles if any(speedup(table, point) for table in tables)]
    if not rows:
        return
    figure = new_figure(6.4, 0.6 + len(rows) * (0.12 + 0.1 * len(tables)))
    axes = figure.add_subplot()
    height = 0.8 / len(tables)
    for index, table in enumerate(tables):
        ratios = {row: ratio for row, point in enumerate(rows) if (ratio := speedup(table, point))}
        places = [row - 0.4 + (index + 0.5) * height for row in ratios]
        shade = {"color": OUR_COLOURS[0], "alpha": 1 / (1 + index)}
        bars = axes.barh(places, ratios.values(), height, label=f"{table.pes} PEs", **shade)
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios.values()], padding=2, fontsize=7)
    axes.axvline(1, color=GREY, linewidth=1, zorder=0)
    axes.set_yticks(range(len(rows)), [titles[point] for point in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.margins(x=0.08)
    peers = [build for build in tables[0].builds if build in PEERS]
    other = peers[0] if len(peers) == 1 else f"the faster of {' and '.join(peers)}"
    axes.set_xlabel(f"Times as fast as {other}")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    save(figure, path)


def draw(results: Results, folder: Path) -> None:
    for table in results.tables.values():
        draw_sizes(table, folder)
    compared = [t for t in results.tables.values() if 0 < len(t.ours) < len(t.builds)]
    for platform in {table.platform for table in compared if not table.link}:
        tables = [table for table in compared if table.platform == platform]
        draw_headline(tables, folder / f"headline-{platform}.svg")
