"""Caffe's older ways to write a net or a solver, turned into today's."""

from typing import Any

from recaffe.errors import FormatError
from recaffe.formats import schema

TRANSFORM_FIELDS = ("scale", "mean_file", "crop_size", "mirror")
"""Once among each data layer's own options, and now in transform_param."""

_IRREGULAR_V1_TYPES = {
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BN": "BN",
    "BNLL": "BNLL",
    "CROP": "AutoCrop",  # Only forks had one so early, and theirs derives its offsets.
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "NONE": "",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
_IRREGULAR_V0_TYPES = {
    "conv": "CONVOLUTION",
    "images": "IMAGE_DATA",
    "innerproduct": "INNER_PRODUCT",
    "pool": "POOLING",
}

# For each V0 type: the message that its flat fields move to, and those fields.
_V0_OPTIONS = {
    "conv": ("convolution_param", "num_output biasterm weight_filler bias_filler pad kernelsize group stride"),
    "innerproduct": ("inner_product_param", "num_output biasterm weight_filler bias_filler"),
    "pool": ("pooling_param", "pad kernelsize stride pool"),
    "dropout": ("dropout_param", "dropout_ratio"),
    "lrn": ("lrn_param", "local_size alpha beta k"),
    "concat": ("concat_param", "concat_dim"),
    "infogain_loss": ("infogain_loss_param", "source"),
    "hdf5_data": ("hdf5_data_param", "source batchsize"),
    "data": ("data_param", "source batchsize rand_skip"),
    "images": ("image_data_param", "source batchsize rand_skip shuffle_images new_height new_width"),
    "window_data": (
        "window_data_param",
        "source batchsize det_fg_threshold det_bg_threshold det_fg_fraction det_context_pad det_crop_mode",
    ),
}
_V0_NAMES = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "cropsize": "crop_size",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
    "shuffle_images": "shuffle",
}
_V1_PARAM_NAMES = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
_SOLVER_TYPES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")


def upgrade_net(net: schema.NetParameter) -> schema.NetParameter:
    """Changes the message and returns it. A net that is up to date stays as it is."""
    if net.layers and net.layer:
        raise FormatError('the net has both "layer" and the older "layers". Write them all in one form.')
    for old in _without_padding_layers(net):
        net.layer.append(_from_v1(_from_v0(old) if old.HasField("layer") else old))
    net.ClearField("layers")
    _inputs_to_layer(net)
    for layer in net.layer:
        if layer.type == "BatchNorm" and len(layer.param) == 3 and not layer.batch_norm_param.HasField("scale_filler"):
            for param in layer.param:
                param.lr_mult = param.decay_mult = 0
    return net


def upgrade_solver(solver: schema.SolverParameter) -> schema.SolverParameter:
    """Changes the message and returns it, with the nets that are written inside it."""
    if solver.HasField("solver_type"):
        if solver.HasField("type"):
            raise FormatError("the solver has both type and the older solver_type. Keep type.")
        solver.type = _SOLVER_TYPES[solver.solver_type]
        solver.ClearField("solver_type")
    for name in "net_param", "train_net_param":
        if solver.HasField(name):
            upgrade_net(getattr(solver, name))
    for net in solver.test_net_param:
        upgrade_net(net)
    return solver


def _without_padding_layers(net: schema.NetParameter) -> list[schema.V1LayerParameter]:
    """In V0, a convolution's or pooling's pad could be a layer before it."""
    paddings, kept = {}, []
    for old in net.layers:
        if old.layer.type == "padding" and len(old.bottom) == len(old.top) == 1:
            paddings[old.top[0]] = old
            continue
        for index, bottom in enumerate(old.bottom):
            if bottom in paddings:
                if old.layer.type not in ("conv", "pool"):
                    raise FormatError(f'layer "{old.layer.name}" follows a padding layer, as only conv and pool may.')
                old.bottom[index], old.layer.pad = paddings[bottom].bottom[0], paddings[bottom].layer.pad
        for top in old.top:
            paddings.pop(top, None)
        kept.append(old)
    return kept


def _from_v0(connection: schema.V1LayerParameter) -> schema.V1LayerParameter:
    old = connection.layer
    type_name = _IRREGULAR_V0_TYPES.get(old.type, old.type.upper())
    if type_name not in connection.DESCRIPTOR.enum_values_by_name:
        raise FormatError(f'layer "{old.name}" has the type "{old.type}", which the oldest format lacks. Correct it.')
    new = schema.V1LayerParameter(bottom=connection.bottom, top=connection.top, type=type_name)
    options, moved = _V0_OPTIONS.get(old.type, ("", ""))
    for field, value in old.ListFields():
        name = _V0_NAMES.get(field.name, field.name.removeprefix("det_"))
        if field.name in moved.split():
            _set(getattr(new, options), name, value)
        elif name in TRANSFORM_FIELDS:
            _set(new.transform_param, name, value)
        elif name in ("name", "blobs", "blobs_lr", "weight_decay", "hdf5_output_param"):
            _set(new, name, value)
        elif name != "type":
            raise FormatError(f'layer "{old.name}" has {field.name}, which a {old.type} layer does not use. Remove it.')
    return new


def _from_v1(old: schema.V1LayerParameter) -> schema.LayerParameter:
    for options in old.data_param, old.image_data_param, old.window_data_param:
        for name in filter(options.HasField, TRANSFORM_FIELDS):
            _set(old.transform_param, name, getattr(options, name))
            options.ClearField(name)
    type_name = old.LayerType.Name(old.type)
    new = schema.LayerParameter(type=_IRREGULAR_V1_TYPES.get(type_name, type_name.title().replace("_", "")))
    for field, value in old.ListFields():
        if field.name in _V1_PARAM_NAMES:
            new.param.extend(schema.ParamSpec() for _ in range(len(value) - len(new.param)))
            for param, setting in zip(new.param, value, strict=False):
                setattr(param, _V1_PARAM_NAMES[field.name], setting)
        elif field.name != "type":
            _set(new, field.name, value)
    return new


def _inputs_to_layer(net: schema.NetParameter) -> None:
    count, dims = len(net.input), list(net.input_dim)
    if count and (net.input_shape or dims):
        if len(net.input_shape) != count and (net.input_shape or len(dims) != 4 * count):
            raise FormatError(
                f"the net has {count} input, {len(net.input_shape)} input_shape and {len(dims)} input_dim entries. "
                "Give each input one input_shape, or four input_dim."
            )
        shapes = net.input_shape or [{"dim": dims[start : start + 4]} for start in range(0, len(dims), 4)]
        layer = schema.LayerParameter(name="input", type="Input", top=net.input, input_param={"shape": shapes})
        net.layer.insert(0, layer)
    for name in "input", "input_shape", "input_dim":
        net.ClearField(name)


def _set(message: Any, name: str, value: Any) -> None:
    """Sets a field of any kind. One number may go to a field that has since become a list."""
    is_list = message.DESCRIPTOR.fields_by_name[name].is_repeated
    message.MergeFrom(type(message)(**{name: [value] if is_list and isinstance(value, int) else value}))
