"""Protobuf's text format, as Caffe's parser reads it.

The library's parser stops at the first unknown field and keeps no line numbers. To refuse a fork's net in one
message, and to name a layer's line, we need all of both.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NoReturn

from google.protobuf import text_encoding
from google.protobuf.descriptor import FieldDescriptor

from recaffe.errors import FormatError
from recaffe.formats.files import PathLike

MAX_DEPTH = 100

_TOKEN = re.compile(r"""(?:\s++|#.*+)*+([\w.+-]++|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|\$\{\w+\}|\S|\Z)""")
_WORD = re.compile(r"[\w.+-]+|\$\{\w+\}")
_NAME = re.compile(r"[A-Za-z_]\w*")
_WHOLE_NUMBER = re.compile(r"-?(?:(0[xX][0-9a-fA-F]+)|(0[0-7]*)|[1-9][0-9]{0,20})")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)f?|(-?(?:inf|infinity|nan))", re.ASCII | re.IGNORECASE)
_ESCAPED = re.compile(r"""(?:[^\\]|\\[abfnrtv\\?'"0-3]|\\[4-7](?![0-7]{2})|\\x[0-9a-fA-F]|\\u[0-9a-fA-F]{4})*+""")
_TRUTHS = {"true": True, "True": True, "t": True, "1": True, "false": False, "False": False, "f": False, "0": False}
_CLOSERS = {"{": "}", "<": ">"}
_LAYER_MESSAGES = ("LayerParameter", "V1LayerParameter")


@dataclass(frozen=True)
class Unknown:
    """Something that the schema lacks."""

    line: int
    what: str
    layer: Any = None
    """The message of the layer that holds it, if any."""


@dataclass
class Findings:
    layers: list[tuple[int, Any]] = field(default_factory=list)
    """Each layer's line and message."""
    unknown: list[Unknown] = field(default_factory=list)


def parse(text: str, message: Any, path: PathLike) -> Findings:
    """Fills the message with all that the schema knows. Bytes that were not UTF-8 are harmless in comments."""
    parser = _Parser(text, path)
    parser.read_fields(message, closer="", depth=0)
    return parser.findings


def near_miss(found: str, known: Iterable[str]) -> str:
    """To follow an unknown name: a known one that is spelt almost alike, or nothing."""
    nearest = get_close_matches(found, list(known), n=1, cutoff=0.85)
    return f' (did you mean "{nearest[0]}"?)' if nearest else ""


def layer_name(layer: Any) -> str:
    """In the oldest format, the name is one level down."""
    return layer.name or (layer.layer.name if hasattr(layer, "layer") else "")


class _Parser:
    """Where a message or a field is None, the text belongs to an unknown field and is only passed over."""

    def __init__(self, text: str, path: PathLike) -> None:
        self.findings = Findings()
        self._text, self._path = text, path
        self._matches = _TOKEN.finditer(text)
        self._match = next(self._matches)
        self._token = self._match[1]
        self._layer: Any = None
        self._counted, self._lines = 0, 1

    def read_fields(self, message: Any, closer: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            self._fail(f"blocks are nested over {MAX_DEPTH} deep, which is the limit. Check the braces.")
        while self._token != closer:
            descriptor = self._descriptor(message, closer)
            self._advance()
            if not self._accept(":") and self._token not in (*_CLOSERS, "["):
                self._expected('":" or "{"')
            if self._accept("["):
                self._read_list(message, descriptor, depth)
            else:
                self._read_value(message, descriptor, depth)
            if self._token in (",", ";"):
                self._advance()

    def _descriptor(self, message: Any, closer: str) -> FieldDescriptor | None:
        name, known = self._token, {} if message is None else message.DESCRIPTOR.fields_by_name
        if not _NAME.fullmatch(name):
            self._expected(f'the name of a field or "{closer}"' if closer else "the name of a field")
        if name in known:
            if not known[name].is_repeated and message.HasField(name):
                self._fail(f'"{name}" is given twice. Keep one.')
            return known[name]
        if self._layer is not None and name in ("layer", "layers"):
            self._fail('a layer begins inside this one. Close this one with "}".')
        if message is not None:
            self._note_unknown(f'field "{name}" of {message.DESCRIPTOR.name}', name, known)
        return None

    def _read_list(self, message: Any, descriptor: FieldDescriptor | None, depth: int) -> None:
        if descriptor and not descriptor.is_repeated:
            self._fail(f'"{descriptor.name}" takes one value, not a list. Remove the brackets.')
        while not self._accept("]"):
            self._read_value(message, descriptor, depth)
            if not self._accept(",") and self._token != "]":
                self._expected('"," or "]"')

    def _read_value(self, message: Any, descriptor: FieldDescriptor | None, depth: int) -> None:
        if descriptor.message_type if descriptor else self._token in _CLOSERS:
            self._read_block(message, descriptor, depth)
        elif descriptor is None:
            self._skip_scalar()
        elif descriptor.type == descriptor.TYPE_BYTES:
            self._fail(f"{descriptor.name} is for binary files. Keep weights in a caffemodel.")
        elif descriptor.type == descriptor.TYPE_STRING:
            _store(message, descriptor, self._read_string())
        else:
            sign = "-" if self._accept("-") else ""
            value = self._scalar(descriptor, sign + self._token)
            try:
                if value is not None:
                    _store(message, descriptor, value)
            except ValueError:
                self._fail(f"{descriptor.name} cannot be {value}. Check its sign and size.")
            self._advance()

    def _read_block(self, message: Any, descriptor: FieldDescriptor | None, depth: int) -> None:
        if self._token not in _CLOSERS:
            self._expected('"{"')
        block, outer_layer = None, self._layer
        if descriptor:
            block = getattr(message, descriptor.name)
            block = block.add() if descriptor.is_repeated else block
            block.SetInParent()
            if block.DESCRIPTOR.name in _LAYER_MESSAGES:
                self._layer = block
                self.findings.layers.append((self._line(), block))
        self.read_fields(block, _CLOSERS[self._advance()], depth + 1)
        self._advance()
        self._layer = outer_layer

    def _scalar(self, descriptor: FieldDescriptor, word: str) -> float | None:
        """None for a name that the field's enum lacks, or for a template's placeholder."""
        if word.startswith("${"):
            self._note_unknown(f"unfilled placeholder {word}", word, {})
            return None
        if descriptor.type == descriptor.TYPE_BOOL:
            return _TRUTHS[word] if word in _TRUTHS else self._expected(f"true or false for {descriptor.name}")
        if descriptor.type in (descriptor.TYPE_FLOAT, descriptor.TYPE_DOUBLE):
            number = _NUMBER.fullmatch(word) or self._expected(f"a number for {descriptor.name}")
            return float(number[1] or number[2])
        if whole := _WHOLE_NUMBER.fullmatch(word):
            return int(word, 16 if whole[1] else 8 if whole[2] else 10)
        if not descriptor.enum_type:
            self._expected(f"a whole number for {descriptor.name}")
        known = descriptor.enum_type.values_by_name
        if not _NAME.fullmatch(word):
            self._expected(f"a name without quotes for {descriptor.name}, such as {list(known)[-1]}")
        if word in known:
            return known[word].number
        self._note_unknown(f'value {word} of "{descriptor.name}"', word.upper(), known)
        return None

    def _read_string(self) -> str:
        if not self._at_string():
            self._expected("text between straight quotes, on one line")
        text = ""
        while self._at_string():
            part = self._token[1:-1]
            if not _ESCAPED.fullmatch(part):
                self._fail(f"{self._token} has a backslash that escapes nothing. Double it, or in a path use /.")
            try:
                text += _unescaped(part)
            except UnicodeError:
                self._fail("this text is not UTF-8. Save the file as UTF-8.")
            self._advance()
        return text

    def _skip_scalar(self) -> None:
        self._accept("-")
        if _WORD.fullmatch(self._token):
            self._advance()
        else:
            self._read_string()

    def _at_string(self) -> bool:
        return len(self._token) > 1 and self._token[0] in "\"'"

    def _advance(self) -> str:
        """Returns the token that it leaves."""
        token, self._match = self._token, next(self._matches, self._match)
        self._token = self._match[1]
        return token

    def _accept(self, token: str) -> bool:
        return self._token == token and bool(self._advance())

    def _line(self) -> int:
        position = self._match.start(1)
        self._lines += self._text.count("\n", self._counted, position)
        self._counted = position
        return self._lines

    def _note_unknown(self, what: str, found: str, known: Any) -> None:
        self.findings.unknown.append(Unknown(self._line(), what + near_miss(found, known), self._layer))

    def _expected(self, wanted: str) -> NoReturn:
        if not self._token:
            self._fail(f"the file ends where {wanted} should follow. Check the braces, and that the file is whole.")
        self._fail(f"found {self._token[:40]!r}, and expected {wanted}.")

    def _fail(self, fault: str) -> NoReturn:
        layer = "" if self._layer is None else f'in layer "{layer_name(self._layer)}", '
        raise FormatError(f"{self._path}:{self._line()}: {layer}{fault}")


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text.encode().decode()  # Refuses the stand-ins for bytes that were not UTF-8.
    known_to_python = re.sub(r"\\.", lambda escape: "?" if escape[0] == r"\?" else escape[0], text)
    return text_encoding.CUnescape(known_to_python).decode()


def _store(message: Any, descriptor: FieldDescriptor, value: float | str) -> None:
    if descriptor.is_repeated:
        getattr(message, descriptor.name).append(value)
    else:
        setattr(message, descriptor.name, value)
