"""Solverstate files, binary or HDF5: what a solver needs, beside the weights, to go on."""

import os
from dataclasses import dataclass

import numpy as np
from google.protobuf.message import DecodeError

from recaffe.errors import FormatError, located
from recaffe.formats import hdf5, schema, wire
from recaffe.formats.files import PathLike
from recaffe.formats.kinds import first_bytes, is_hdf5

_HISTORY = schema.SolverState.HISTORY_FIELD_NUMBER


@dataclass
class SolverState:
    iter: int
    learned_net: str
    current_step: int
    history: list[np.ndarray]
    random_seed: int | None = None
    """Ours. Caffe passes over it."""


def read_solver_state(path: PathLike) -> SolverState:
    if is_hdf5(first_bytes(path, "a solverstate")):
        return _read_hdf5(path)
    message = wire.read_message(path)
    try:
        rest = b"".join(field.whole for field in wire.fields(message) if field.number != _HISTORY)
        state = schema.SolverState.FromString(rest)
        if not (state.HasField("iter") and state.HasField("learned_net")):
            raise DecodeError
        with located(path):
            history = [wire.read_array(blob) for blob in wire.contents(message, _HISTORY)]
    except DecodeError:
        raise FormatError(
            f"{path} is cut short, damaged or not a solverstate. Resume from a whole .solverstate file."
        ) from None
    seed = state.random_seed if state.HasField("random_seed") else None
    return SolverState(state.iter, os.fsdecode(state.learned_net), state.current_step, history, seed)


def write_solver_state(path: PathLike, state: SolverState) -> None:
    """In HDF5 if the path ends in .h5."""
    if hdf5.is_named_hdf5(path):
        _write_hdf5(path, state)
        return
    # The history comes last, so that a file that is cut short anywhere lacks some of it.
    rest = schema.SolverState(
        iter=state.iter, learned_net=state.learned_net, current_step=state.current_step, random_seed=state.random_seed
    )
    history = [piece for array in state.history for piece in wire.nested(_HISTORY, wire.array_pieces(array))]
    wire.write_message(path, [rest.SerializeToString(), *history])


def _read_hdf5(path: PathLike) -> SolverState:
    with hdf5.reading(path, "a solverstate") as file:
        return SolverState(
            iter=file["iter"][()].item(),
            learned_net=os.fsdecode(file["learned_net"][()]),
            current_step=file["current_step"][()].item(),
            history=[hdf5.read_floats(file["history"][str(index)]) for index in range(len(file["history"]))],
            random_seed=file["random_seed"][()].item() if "random_seed" in file else None,
        )


def _write_hdf5(path: PathLike, state: SolverState) -> None:
    with hdf5.writing(path) as file:
        file["iter"] = np.array([state.iter], np.int32)
        file["learned_net"] = np.array(os.fsencode(state.learned_net) + b"\0")  # Caffe reads a C string.
        file["current_step"] = np.array([state.current_step], np.int32)
        if state.random_seed is not None:
            file["random_seed"] = np.array([state.random_seed], np.int64)
        history = file.create_group("history")
        for index, array in enumerate(state.history):
            history[str(index)] = np.asarray(array, np.float32)
