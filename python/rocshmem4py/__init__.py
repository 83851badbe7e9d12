"""rocSHMEM for Python: processes put, get, signal and reduce in each other's GPU memory.

Start a script with `rocshmem-run -n 2 python script.py`, or with torchrun or mpirun.

Sizes are bytes. Memory is an address, a `SymmetricBuffer` or a contiguous array. A stream is a
handle, 0 for the null stream, or an object with `__cuda_stream__`. A call that waits releases the
GIL, and Ctrl-C ends it. Bad arguments raise `TypeError` or `ValueError`, and other failures
`RuntimeError` or a subclass: `PeerLostError`, `WaitTimeoutError` or `HeapExhaustedError`.
Those from the library have the attributes `kind` and `pe`.

A call follows the GPU work that a local array's library has queued: a stream call makes its stream
wait, and a host call waits itself. The array is kept until the stream has used it, and let go by
the next stream call, `hip_device_synchronize` or `Stream.sync`. A captured call keeps it until the
graph is destroyed, but symmetric memory and torch's own are the program's to keep, as for any
kernel in a graph. On CUDA a stream or module handle must point to readable memory; HIP's are left
to its runtime, which may not check them.
"""

from importlib import metadata as _metadata
from typing import TYPE_CHECKING as _TYPE_CHECKING

import _rocshmem4py
from _rocshmem4py import *  # noqa: F403
from _rocshmem4py import __rocshmem_version__ as __rocshmem_version__

from ._buffer import SymmetricBuffer as SymmetricBuffer
from ._buffer import _heap_device as _heap_device
from ._buffer import rocshmem_create_buffer as rocshmem_create_buffer
from ._buffer import rocshmem_get_heap_bases as rocshmem_get_heap_bases
from ._buffer import rocshmem_get_peer_buffer as rocshmem_get_peer_buffer
from ._buffer import rocshmem_get_peer_ptr_table as rocshmem_get_peer_ptr_table
from ._kernels import get_include as get_include
from ._kernels import prepare as prepare
from ._launch import finalize_with_mpi as finalize_with_mpi
from ._launch import finalize_with_torch as finalize_with_torch
from ._launch import init_rocshmem_by_uniqueid as init_rocshmem_by_uniqueid
from ._launch import init_with_mpi as init_with_mpi
from ._launch import init_with_torch as init_with_torch
from ._launch import set_hip_device_from_env as set_hip_device_from_env
from ._teams import ROCSHMEM_TEAM_INVALID as ROCSHMEM_TEAM_INVALID
from ._teams import ROCSHMEM_TEAM_WORLD as ROCSHMEM_TEAM_WORLD
from ._teams import _live_teams as _live_teams
from ._teams import rocshmem_team_destroy as rocshmem_team_destroy
from ._teams import rocshmem_team_split_strided as rocshmem_team_split_strided

_rocshmem4py._keep_modules()

__author__ = "The rocshmem-rs authors"
try:
    __version__ = _metadata.version("rocshmem-rs")
except _metadata.PackageNotFoundError:
    __version__ = "0.0.0+unknown"

_AMO_NAMES = tuple(name for name in dir(_rocshmem4py) if "_atomic_" in name)

if not _TYPE_CHECKING:  # A checker cannot evaluate it, and would hide every name.
    __all__ = [
        "__version__",
        "__rocshmem_version__",
        *(name for name in dir() if not name.startswith("_") and name != "cuda_core"),
    ]
    # Upstream's list lacks these two.
    __all__.remove("hip_device_synchronize")
    __all__.remove("rocshmem_get_heap_bases")
