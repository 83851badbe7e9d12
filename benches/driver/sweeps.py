"""Finds sizes at which a collective changes to a way that is faster for smaller messages too."""

from .results import Point, Series, Table

COLLECTIVES = "sum alltoall broadcast wg_sum wg_alltoall host_sum".split()  # noqa: SIM905

# Clearly faster is by this share, beyond both spreads.
MARGIN = 0.1


def is_clearly_faster(one: Series, other: Series) -> bool:
    return one.median + one.spread < (other.median - other.spread) * (1 - MARGIN)


def inversions(table: Table, build: str) -> list[str] | None:
    """None unless some collective was timed at several sizes."""
    timed: list[tuple[Point, Series]] = [
        (point, series)
        for point in sorted(table.points)
        if point.case in COLLECTIVES and (series := table.best(build, point))
    ]
    found, compared = [], False
    for point, series in timed:
        smaller = [(p, s) for p, s in timed if p.case == point.case and p.size < point.size]
        if smaller:
            compared = True
            slowest, theirs = max(smaller, key=lambda pair: pair[1].median - pair[1].spread)
            if is_clearly_faster(series, theirs):
                found.append(f"{point} takes {series.median / theirs.median:.2f} of {slowest}")
    return found if compared else None


def verdict(table: Table, build: str) -> str:
    found = inversions(table, build)
    if found:
        return f" A larger collective is faster: {', '.join(found)}."
    return "" if found is None else " No larger collective is clearly faster than a smaller one."
