"""Faults in a net's weights that would waste a run."""

from recaffe.errors import TrainingError
from recaffe.layers.blob import owner_of
from recaffe.net.network import Network


def check_upsampling(net: Network) -> None:
    for layer in net.layers:
        if layer.upsamples:
            weights = owner_of(layer.blobs[0])
            if not weights.lr_mult and not weights.is_meta and not weights.read().any():
                raise TrainingError(
                    f"{layer.place} is frozen and all zeros, so nothing before it can learn. Fill it: with "
                    "`recaffe train -interp`, with surgery.interp(net), or with a weight_filler."
                )


def check_finite(net: Network, iteration: int) -> None:
    """A last update can ruin the weights although every loss so far was finite."""
    for layer in net.layers:
        if not all(blob.detach().sum().isfinite() for blob in layer.blobs):
            raise TrainingError(
                f"{layer.place} has weights that are not finite at iteration {iteration}. Lower base_lr."
            )
