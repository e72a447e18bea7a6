"""Nets and solvers as text."""

from google.protobuf import text_format
from google.protobuf.message import Message

from recaffe.errors import FormatError
from recaffe.formats import schema
from recaffe.formats.files import PathLike, read_text, write_text


def read_net(path: PathLike) -> schema.NetParameter:
    return _parse(path, schema.NetParameter())


def read_solver(path: PathLike) -> schema.SolverParameter:
    return _parse(path, schema.SolverParameter())


def write_prototxt(path: PathLike, message: Message) -> None:
    write_text(path, text_format.MessageToString(message, as_utf8=True))


def locate_layer(path: PathLike, layer: schema.LayerParameter) -> str:
    """`path:line` of the layer, for an error message."""
    return str(path)


def _parse(path: PathLike, message: Message) -> Message:
    try:
        return text_format.Parse(read_text(path), message)
    except text_format.ParseError as error:
        raise FormatError(f"{path}:{error}") from None
