import pytest
from google.protobuf import text_format

from recaffe.errors import FormatError
from recaffe.formats import schema
from recaffe.formats.upgrades import upgrade_net, upgrade_solver
from recaffe.net.definition import known_types


def net(text):
    return text_format.Parse(text, schema.NetParameter())


def test_every_v1_type_becomes_a_registered_one():
    old = schema.NetParameter(layers=[{"type": number} for number in schema.V1LayerParameter.LayerType.values()[1:]])
    assert {layer.type for layer in upgrade_net(old).layer} <= known_types()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            'layers { type: CONVOLUTION blobs_lr: [1, 2] weight_decay: 0 param: "w" blob_share_mode: PERMISSIVE }',
            """layer { type: "Convolution" param { name: "w" share_mode: PERMISSIVE lr_mult: 1 decay_mult: 0 }
                       param { lr_mult: 2 } }""",
        ),
        (
            'layers { layer { type: "images" source: "a" batchsize: 2 cropsize: 3 shuffle_images: true } }',
            """layer { type: "ImageData" transform_param { crop_size: 3 }
                       image_data_param { source: "a" batch_size: 2 shuffle: true } }""",
        ),
        (
            'layers { layer { type: "window_data" det_context_pad: 16 meanfile: "m" } }',
            'layer { type: "WindowData" transform_param { mean_file: "m" } window_data_param { context_pad: 16 } }',
        ),
        (
            'input: "a" input_shape { dim: [1, 2] } layer { type: "ReLU" }',
            """layer { name: "input" type: "Input" top: "a" input_param { shape { dim: [1, 2] } } }
            layer { type: "ReLU" }""",
        ),
        ('input: "a" layer { type: "ReLU" }', 'layer { type: "ReLU" }'),
        (
            'layer { type: "BatchNorm" param { lr_mult: 1 } param {} param {} }',
            'layer { type: "BatchNorm" ' + "param { lr_mult: 0 decay_mult: 0 } " * 3 + "}",
        ),
    ],
)
def test_an_old_net_becomes_the_new_one_and_then_stays(old, new):
    assert upgrade_net(net(old)) == net(new) == upgrade_net(net(new))


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ("layers {} layer {}", "both"),
        ('input: "a" input_dim: [1, 2, 3]', "four input_dim"),
        ('layers { layer { name: "a" type: "relu" pad: 1 } }', '"a" has pad, which a relu layer does not use'),
        ('layers { layer { name: "a" type: "prelu" } }', '"a" has the type "prelu"'),
    ],
)
def test_what_cannot_be_upgraded_is_refused(old, message):
    with pytest.raises(FormatError, match=message):
        upgrade_net(net(old))


def test_a_solver_is_upgraded_with_its_nets():
    old = net("layers { type: RELU }")
    solver = upgrade_solver(schema.SolverParameter(solver_type="RMSPROP", train_net_param=old, test_net_param=[old]))
    new = net('layer { type: "ReLU" }')
    assert solver == schema.SolverParameter(type="RMSProp", train_net_param=new, test_net_param=[new])
    with pytest.raises(FormatError, match="both type and the older solver_type"):
        upgrade_solver(schema.SolverParameter(solver_type="SGD", type="SGD"))
