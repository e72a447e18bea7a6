"""Solverstate files: what a solver needs, beside the weights, to go on."""

from dataclasses import dataclass

import numpy as np
from google.protobuf.message import DecodeError

from recaffe.errors import FormatError, located
from recaffe.formats import schema
from recaffe.formats.blobs import to_array, to_proto
from recaffe.formats.files import PathLike, output_file, read_bytes


@dataclass
class SolverState:
    iter: int
    learned_net: str
    current_step: int
    history: list[np.ndarray]
    random_seed: int | None = None


def read_solver_state(path: PathLike) -> SolverState:
    try:
        state = schema.SolverState.FromString(read_bytes(path))
    except DecodeError:
        state = schema.SolverState()
    if not state.HasField("iter"):
        raise FormatError(f"{path} is not a whole solverstate. Resume from an earlier snapshot.")
    with located(path):
        return SolverState(
            state.iter, state.learned_net, state.current_step, [to_array(blob) for blob in state.history]
        )


def write_solver_state(path: PathLike, state: SolverState) -> None:
    with output_file(path) as partial, partial.open("wb") as file:
        file.write(schema.SolverState(iter=state.iter, learned_net=state.learned_net).SerializeToString())
        for array in state.history:
            file.write(schema.SolverState(history=[to_proto(array)]).SerializeToString())
        file.write(schema.SolverState(current_step=state.current_step).SerializeToString())
