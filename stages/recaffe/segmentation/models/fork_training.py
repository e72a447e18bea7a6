"""Changes to a fork's layers, so that one net is right both while it learns and once it is deployed."""

from recaffe.formats import schema
from recaffe.formats.files import PathLike
from recaffe.formats.origins import SEGNET_OPTIONS, crops_were_derived, were_folded
from recaffe.layers.forks.doubts import open_crops, undecided
from recaffe.layers.forks.lowering import settle_crops
from recaffe.layers.forks.normalisation import SEGNET_EPS
from recaffe.segmentation.models.parts import STATISTICS_FRACTION


def make_deployable(net: schema.NetParameter, path: PathLike, weights: str | None) -> None:
    if crops := open_crops(net):
        if (derives := crops_were_derived(weights, crops) if weights else None) is None:
            raise undecided(crops, path)
        settle_crops(net, derives, path)
    folded = were_folded(weights) if weights and any(layer.HasField("bn_param") for layer in net.layer) else {}
    layers = []
    for layer in net.layer:
        if layer.HasField("dropout_param"):
            layer.dropout_param.ClearField("sample_weights_test")  # A prediction must repeat.
        if any(map(layer.bn_param.HasField, SEGNET_OPTIONS)):  # The weights know better than the prototxt.
            if not folded.get(layer.name, layer.bn_param.bn_mode == schema.BNParameter.INFERENCE):
                layers.append(_split_off_statistics(layer))
            layer.bn_param.bn_mode = schema.BNParameter.INFERENCE
            del layer.top[1:]
        layers.append(schema.LayerParameter.FromString(layer.SerializeToString()))
    del net.layer[:]
    net.layer.extend(layers)


def _split_off_statistics(layer: schema.LayerParameter) -> schema.LayerParameter:
    """SegNet's BN keeps none. A stock BatchNorm before it does, and leaves it only to scale and shift."""
    name = f"{layer.name}.statistics"
    options = {"eps": SEGNET_EPS, "moving_average_fraction": STATISTICS_FRACTION}
    top = layer.top[0] if layer.top[0] == layer.bottom[0] else name
    statistics = schema.LayerParameter(
        name=name, type="BatchNorm", bottom=layer.bottom, top=[top], batch_norm_param=options
    )
    layer.bottom[0] = top
    return statistics
