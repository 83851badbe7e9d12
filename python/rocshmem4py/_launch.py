"""Choosing a GPU, and starting a job through torch.distributed or mpi4py."""

from __future__ import annotations

import datetime
import importlib
import os
from typing import Any

import _rocshmem4py

from . import _teams
from .cuda_core import _driver

# Radeons on PCIe need it before HIP starts, and choosing a GPU does that ahead of init.
os.environ.setdefault("HSA_FORCE_FINE_GRAIN_PCIE", "1")

# What torch.distributed reads: the variable that stands in for it, and its default.
_TORCH_VARIABLES = {
    "RANK": ("OMPI_COMM_WORLD_RANK", None),
    "LOCAL_RANK": ("OMPI_COMM_WORLD_LOCAL_RANK", None),
    "WORLD_SIZE": ("OMPI_COMM_WORLD_SIZE", None),
    "LOCAL_WORLD_SIZE": ("OMPI_COMM_WORLD_LOCAL_SIZE", None),
    "MASTER_ADDR": ("ROCSHMEM_MASTER_ADDR", "127.0.0.1"),
    "MASTER_PORT": ("ROCSHMEM_MASTER_PORT", "29500"),
}
_DEFAULT_BACKEND = "cpu:gloo,cuda:nccl"

# One entry for each `init_with_*` that no finaliser has matched: its torch group, or None.
_started: list[Any] = []


def require(module: str, user: str) -> Any:
    """Imports an optional dependency, or says who needs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{user} needs {package}: {error}", name=package) from error


def _number(*variables: str) -> int | None:
    """The value of the first of `variables` that is set."""
    for name in variables:
        if text := os.environ.get(name):
            if not text.strip().isdecimal():
                raise ValueError(f"{name} = {text!r} is not a number from 0")
            return int(text)
    return None


def set_hip_device_from_env() -> None:
    """Makes GPU number `LOCAL_RANK`, else `OMPI_COMM_WORLD_LOCAL_RANK`, current: AMD's or NVIDIA's.

    Without such a GPU nothing changes, so PEs that each see one GPU, or share it, stay on that.
    """
    rank = _number("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK")
    if rank is not None and (gpu := _driver.gpu()) and rank < gpu.device_count():
        gpu.set_device(rank)


def synchronize_current() -> None:
    """What `hip_device_synchronize` does outside a job."""
    if gpu := _driver.gpu():
        gpu.synchronize()


def _meet(distributed: Any, group: Any) -> None:
    """A barrier on the CPU where the group has one, since NCCL refuses PEs that share a GPU."""
    if "gloo" in str(distributed.get_backend(group)):
        distributed.all_reduce(require("torch", "torch").zeros(1, device="cpu"), group=group)
    else:
        distributed.barrier(group)


def init_rocshmem_by_uniqueid(group: Any) -> None:
    """Starts a job of the members of a torch process group, with their ranks there."""
    distributed = require("torch.distributed", "init_rocshmem_by_uniqueid")
    group = distributed.group.WORLD if group is None else group
    rank, size = distributed.get_rank(group), distributed.get_world_size(group)
    if rank < 0:
        raise ValueError("init_rocshmem_by_uniqueid: this process is not a member of the group")
    uid = [_rocshmem4py.rocshmem_get_uniqueid() if rank == 0 else None]
    distributed.broadcast_object_list(uid, distributed.get_global_rank(group, 0), group)
    _meet(distributed, group)
    _rocshmem4py.rocshmem_init_attr(rank, size, uid[0] or b"")
    _meet(distributed, group)
    _rocshmem4py.hip_device_synchronize()


def init_with_torch(
    group: Any = None, backend: str = _DEFAULT_BACKEND, init_method: str | None = None
) -> None:
    """Picks GPU `LOCAL_RANK`, starts torch.distributed if need be, and a job of `group`'s members.

    It works under torchrun, rocshmem-run and mpirun. Without a GPU the default backend is Gloo.

    Raises:
        ImportError: torch is missing.
        RuntimeError: The process group or the job cannot start.
    """
    torch = require("torch", "init_with_torch")
    for name, (other, default) in _TORCH_VARIABLES.items():
        if value := os.environ.get(other, default):
            os.environ.setdefault(name, value)
    if not torch.cuda.is_available():
        backend = "gloo" if backend == _DEFAULT_BACKEND else backend
    elif (device := _number("LOCAL_RANK") or 0) < torch.cuda.device_count():
        torch.cuda.set_device(device)

    if not torch.distributed.is_initialized():
        try:
            torch.distributed.init_process_group(
                backend,
                init_method or "env://",
                datetime.timedelta(seconds=1800),
                world_size=_number("WORLD_SIZE") or 1,
                rank=_number("RANK") or 0,
            )
        except Exception as error:
            raise RuntimeError(f"init_with_torch cannot start a process group: {error}") from error
    init_rocshmem_by_uniqueid(group)
    _started.append(group)


def init_with_mpi(mpi_comm: Any = None) -> None:
    """Picks a GPU, and starts a job of the members of an mpi4py communicator, or of the world.

    Raises:
        ImportError: mpi4py is missing.
        RuntimeError: The launcher started another number of processes than the communicator has.
    """
    world = require("mpi4py.MPI", "init_with_mpi").COMM_WORLD
    comm = world if mpi_comm is None else mpi_comm
    set_hip_device_from_env()
    rank, size = comm.Get_rank(), comm.Get_size()
    launched = _number("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE")
    if launched not in (None, size):
        raise RuntimeError(
            f"init_with_mpi: the launcher started {launched} processes, but the communicator has "
            f"{size}; start them with the mpirun of mpi4py's MPI"
        )
    uid = comm.bcast(_rocshmem4py.rocshmem_get_uniqueid() if rank == 0 else None, root=0)
    _rocshmem4py.rocshmem_init_attr(rank, size, uid)
    comm.Barrier()
    _started.append(None)


def forget_job() -> None:
    """The extension calls this after the last finalize, which has destroyed every team."""
    _started.clear()
    _teams._live_teams.clear()


def _wind_down() -> None:
    _rocshmem4py.hip_device_synchronize()
    _rocshmem4py.rocshmem_barrier_all()


def finalize_with_mpi() -> None:
    """Ends the job that `init_with_mpi` started, if it did. MPI keeps running."""
    if _started:
        _wind_down()
        _started.pop()
        _rocshmem4py.rocshmem_finalize()


def finalize_with_torch() -> None:
    """Ends the job that `init_with_torch` started, if it did, and destroys the process group."""
    if not _started:
        return
    distributed = require("torch.distributed", "finalize_with_torch")
    _wind_down()
    group = _started.pop()
    if distributed.is_initialized():
        _meet(distributed, group)
    _rocshmem4py.rocshmem_finalize()
    if distributed.is_initialized() and not _started:
        distributed.destroy_process_group()
