"""Teams, with a record of those that are still to be destroyed."""

from __future__ import annotations

from typing import Final

import _rocshmem4py

ROCSHMEM_TEAM_WORLD: Final = 0
ROCSHMEM_TEAM_INVALID: Final = -1

_live_teams: set[int] = set()


def rocshmem_team_split_strided(
    parent: int,
    start: int,
    stride: int,
    size: int,
    config: _rocshmem4py.TeamConfig | None = None,
    mask: int = 0,
) -> tuple[int, int]:
    """Forms the team of ranks `start`, `start + stride`, ... of `parent`, `size` in all.

    Only its members wait for each other.

    Returns:
        A status, which is -1 if the ranks do not fit the parent or a member has too many teams;
        and the team, which is `ROCSHMEM_TEAM_INVALID` on a PE that is no member.
    """
    split = _rocshmem4py.rocshmem_team_split_strided
    status, team = split(parent, start, stride, size, config, mask)
    if not team:
        return status, ROCSHMEM_TEAM_INVALID
    _live_teams.add(team)
    return status, team


def rocshmem_team_destroy(team: int) -> None:
    """Gives up `team`. Does nothing for `ROCSHMEM_TEAM_WORLD` and `ROCSHMEM_TEAM_INVALID`."""
    _rocshmem4py.rocshmem_team_destroy(team)
    _live_teams.discard(team)
