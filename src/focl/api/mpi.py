"""This process's place in an MPI job. The launcher tells, so MPI itself need not be loaded."""

import os
from time import perf_counter_ns, time_ns
from typing import Any

from focl.errors import Error

# The rank, the rank on this machine and the job's size, under Open MPI, MVAPICH, MPICH's Hydra
# (also Intel MPI), Cray PALS and Slurm. Slurm comes last because the others can run inside it.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"),
    ("PALS_RANKID", "PALS_LOCAL_RANKID", None),  # It does not tell the size.
    ("SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"),
)
_ROUND_TRIPS = 20


def rank() -> int | None:
    """None unless this is one of several ranks."""
    own, _, size = _place()
    return own if size > 1 else None


def local_rank() -> int:
    return _place()[1]


def world() -> Any:
    """Start MPI and return the communicator of all ranks."""
    try:
        from mpi4py import MPI
    except ImportError as error:
        install = 'run pip install ".[mpi]" in focl\'s source folder'
        raise Error(f'This needs the "mpi" extra: {install}.') from error
    return MPI.COMM_WORLD


def wall_clock_offset() -> int:
    """The time of day minus `perf_counter_ns`."""
    # A pause between the two readings can only lower their difference.
    return max(time_ns() - perf_counter_ns() for _ in range(5))


def shared_clock_offset(comm: Any) -> int:
    """The time of day on rank 0 minus this rank's `perf_counter_ns`. Every rank must call it."""
    private = comm.Dup()  # Keeps these messages away from the program's own.
    try:
        return _serve_clock(private) if private.rank == 0 else _ask_clock(private)
    finally:
        private.Free()


def _serve_clock(comm: Any) -> int:
    offset = wall_clock_offset()
    for other in range(1, comm.size):
        for _ in range(_ROUND_TRIPS):
            comm.recv(source=other)
            comm.send(perf_counter_ns() + offset, dest=other)
    return offset


def _ask_clock(comm: Any) -> int:
    """The quickest round trip leaves the least doubt about when the answer was read."""
    trips: list[tuple[int, int]] = []
    for _ in range(_ROUND_TRIPS):
        sent = perf_counter_ns()
        answer = comm.sendrecv(None, dest=0, source=0)
        received = perf_counter_ns()
        trips.append((received - sent, answer - (sent + received) // 2))
    return min(trips)[1]


def _place() -> tuple[int, ...]:
    for names in _LAUNCHERS:
        values = [os.environ.get(name, "") if name else "2" for name in names]
        if all(value.isdecimal() for value in values):
            return tuple(map(int, values))
    return 0, 0, 1
