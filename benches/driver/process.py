"""Running other programs under a time limit."""

import os
import queue
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

Environment = dict[str, str]

# From TERM to KILL. A launcher needs 3 s to end its PEs.
GRACE_S = 5


class BenchError(Exception):
    """A failure that needs no traceback."""


def note(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)


def execute(command: list[str], environment: Environment, limit: float, text: str = "") -> str:
    """Runs a command with `text` as its input, and returns its output."""
    # A file rather than a pipe, which a daemon that the command starts would hold open.
    with tempfile.TemporaryFile("w+") as output:
        try:
            subprocess.run(
                command,
                env=os.environ | environment,
                input=text.encode(),
                stdout=output,
                timeout=limit,
                check=True,
            )
        except subprocess.CalledProcessError as error:
            raise BenchError(f"{shlex.join(command)} failed: status {error.returncode}") from None
        except subprocess.TimeoutExpired:
            raise BenchError(f"{shlex.join(command)} took more than {limit:.0f} s") from None
        output.seek(0)
        return output.read()


class NextLine(Protocol):
    def __call__(self, limit: float) -> str | None:
        """Gives None after a clean exit, and raises BenchError on a failure or a long silence."""


@contextmanager
def follow(command: list[str], environment: Environment) -> Iterator[NextLine]:
    """Runs a command, whose output is read line by line. Leaving the block ends it."""
    child = subprocess.Popen(
        command,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        errors="replace",
    )
    lines: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        for line in child.stdout or ():
            lines.put(line)
        lines.put(None)

    def next_line(limit: float) -> str | None:
        try:
            line = lines.get(timeout=limit)
            if line is None and (status := child.wait(limit)):
                raise BenchError(f"failed with status {status}")
            return line
        except (queue.Empty, subprocess.TimeoutExpired):
            raise BenchError(f"said nothing for {limit:.0f} s") from None

    threading.Thread(target=read, daemon=True).start()
    try:
        yield next_line
    finally:
        child.terminate()
        try:
            child.wait(GRACE_S)
        except subprocess.TimeoutExpired:
            child.kill()
