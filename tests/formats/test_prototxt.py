import codecs
import random

import pytest
from google.protobuf import text_format

from recaffe.errors import FormatError
from recaffe.formats import schema
from recaffe.formats.prototxt import MAX_TEXT_BYTES, locate_layer, read_net, read_solver, write_prototxt

NET = """name: "net"
layer { name: "data" type: "Input" top: "data" include { phase: TRAIN } input_param { shape { dim: 1 dim: 8 } } }
layer { name: "data" type: "Input" top: "data" include { phase: TEST } }
layer {
  name: "größe"  # A comment.
  type: "InnerProduct"
  inner_product_param { num_output: 16 bias_term: false weight_filler { std: 0.5 mean: -1 } }
}
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content):
        (tmp_path / "net.prototxt").write_bytes(content.encode() if isinstance(content, str) else content)
        return "net.prototxt"

    return write


@pytest.mark.parametrize(
    "content",
    [
        NET,
        NET.replace("\n", "\r\n"),
        NET.replace("\n", "\r"),
        codecs.BOM_UTF8 + NET.encode(),
        NET.encode().replace(b"A comment", "注释".encode("gbk")),
        NET.replace("{", "<").replace("}", ">"),
        NET.replace(" {", ": {").replace("}", "},").replace('"net"', "'n' \"e\\x74\";"),
        NET.replace(": ", ":").replace('" ', '"'),
        NET.replace("dim: 1 dim: 8", "dim: [1, 010] dim: []").replace("16", "0x10"),
        NET.replace("0.5", ".5f").replace("-1", "- 1.e0").replace("false", "f").replace("TEST", "1"),
        NET.replace("größe", r"gr\303\266\303\237e") + "# No newline",
    ],
)
def test_every_spelling_gives_the_same_net(file, content):
    assert read_net(file(content)) == text_format.Parse(NET, schema.NetParameter())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("16", "1.5", ":7: in layer \"größe\", found '1.5', and expected a whole number for num_output"),
        ("16", "-16", ":7: .* num_output cannot be -16"),
        ("16", "9" * 20, ":7: .* num_output cannot be 9+"),
        ("0.5", "0,5", ":7: .* found '5', and expected the name of a field"),
        ("false", "no", ":7: .* expected true or false"),
        ("TEST", '"TEST"', ':3: in layer "data", .* a name without quotes'),
        ("TEST", "test", r':3: value test of "phase" \(did you mean "TEST"\?\), in layer "data"'),
        ("num_output", "num_outputs", ':7: field "num_outputs" .*did you mean "num_output"'),
        ('"InnerProduct"', "InnerProduct", ":6: .* straight quotes"),
        ('"InnerProduct"', "“InnerProduct”", ":6: .* straight quotes"),
        ('"InnerProduct"', '"InnerProduct', ":6: .* on one line"),
        ('"net"', r'"C:\data"', ":1: .* backslash"),
        ('"net"', r'"\377"', ":1: .* not UTF-8"),
        ("16", "16 num_output: 3", ':7: .* "num_output" is given twice'),
        ("16", "[16]", ":7: .* takes one value"),
        ("TEST } }", "TEST }", ':4: in layer "data", a layer begins inside this one'),
        ("}\n}\n", "}\n", ':8: in layer "größe", the file ends'),
        ("}\n}\n", "}\n}}\n", ":8: found '}'"),
    ],
)
def test_a_mistake_is_placed_by_file_line_and_layer(file, old, new, message):
    with pytest.raises(FormatError, match=rf"net\.prototxt{message}"):
        read_net(file(NET.replace(old, new)))


def test_a_forks_net_is_refused_with_all_that_is_unknown(file):
    fork = """layer { name: "a" type: "Warp" warp_param { zoom: [2, -3] inner { text: "}" } } }
    layer { name: "b" type: "Pooling" pooling_param { wrap_edges: false kernel_size: ${SIZE} } }
    layer { name: "c" type: "Warp" }"""
    with pytest.raises(FormatError) as refusal:
        read_net(file(fork), known_types={"Pooling"})
    assert str(refusal.value).splitlines()[1:-1] == [
        '  net.prototxt:1: layer type "Warp", in layer "a", "c"',
        '  net.prototxt:1: field "warp_param" of LayerParameter, in layer "a"',
        '  net.prototxt:2: field "wrap_edges" of PoolingParameter, in layer "b"',
        '  net.prototxt:2: unfilled placeholder ${SIZE}, in layer "b"',
    ]


def test_a_binary_net_is_read_unless_it_has_a_forks_fields(file):
    net = text_format.Parse(NET, schema.NetParameter())
    assert read_net(file(net.SerializeToString())) == net
    net.layer[2].inner_product_param.MergeFromString(bytes([15 << 3, 1]))
    with pytest.raises(FormatError, match='field number 15 of InnerProductParameter, in layer "größe"'):
        read_net(file(net.SerializeToString()))


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_net, "", "is empty"),
        (read_net, "# Only a comment.\n", "has no layers"),
        (read_net, "\n<!DOCTYPE html><html>", "is a web page"),
        (read_net, "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (read_net, NET.encode("utf-16"), "UTF-16"),
        (read_net, b"\x00\x01\x02", "neither text nor a whole binary net"),
        (read_net, "base_lr: 1", "and no net"),
        (read_solver, NET, "and no solver"),
        (read_solver, b"\x00\x01\x02", "is not text"),
        (read_net, "a { " * 5000, "nested over 100 deep"),
    ],
)
def test_another_kind_of_file_is_named(file, read, content, message):
    with pytest.raises(FormatError, match=message):
        read(file(content))


def test_a_huge_prototxt_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("w") as huge:
        huge.write(" " * 5000)
        huge.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(FormatError, match="over 64 MB"):
        read_net(tmp_path / "huge")


def test_a_layer_is_located_among_its_namesakes(file):
    layers = read_net(file(NET)).layer
    assert [locate_layer("net.prototxt", layer) for layer in layers] == [f"net.prototxt:{n}" for n in (2, 3, 4)]
    assert locate_layer("net.prototxt", schema.LayerParameter(name="split")) == "net.prototxt"
    assert locate_layer("gone.prototxt", layers[0]) == "gone.prototxt"


def fill_at_random(message, draw):
    for field in draw.sample(list(message.DESCRIPTOR.fields), min(4, len(message.DESCRIPTOR.fields))):
        for _ in range(draw.randint(1, 3) if field.is_repeated else 1):
            if field.message_type:
                inner = getattr(message, field.name)
                fill_at_random(inner.add() if field.is_repeated else inner, draw)
                continue
            if field.type == field.TYPE_BYTES:
                continue
            if field.enum_type:
                value = draw.choice(field.enum_type.values).number
            elif field.type == field.TYPE_STRING:
                value = "".join(draw.choices("a \"'\\\n#{}é注\x01?", k=6))
            elif field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
                value = draw.gauss() * 10 ** draw.randint(-30, 30)
            else:
                value = True if field.type == field.TYPE_BOOL else draw.randrange(2**31)
            getattr(message, field.name).append(value) if field.is_repeated else setattr(message, field.name, value)


def test_random_nets_survive_writing_and_reading(tmp_path):
    draw, net = random.Random(0), schema.NetParameter()
    for _ in range(200):
        fill_at_random(net.layer.add(), draw)
    write_prototxt(tmp_path / "net.prototxt", net)
    assert read_net(tmp_path / "net.prototxt") == net


def test_any_damage_gives_a_net_or_our_own_error(file):
    draw, outcomes = random.Random(0), set()
    for _ in range(500):
        content = bytearray(NET.encode())
        start = draw.randrange(len(content))
        content[start : start + draw.randrange(4)] = draw.choices(b"{}[]<>:,\"'\\-.0e9x \n#$\xff", k=draw.randrange(4))
        try:
            outcomes.add(type(read_net(file(bytes(content)))))
        except FormatError:
            outcomes.add(FormatError)
    assert outcomes == {schema.NetParameter, FormatError}
