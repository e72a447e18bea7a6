"""Which of a dataset's records some batches cover."""

from recaffe.errors import ConfigError, NetError
from recaffe.layers.feeding import Feeding
from recaffe.net.graph import Value
from recaffe.net.network import Network
from recaffe.tools.glog import logger


def readers_of(net: Network) -> list[Feeding]:
    return [layer for layer in net.layers if isinstance(layer, Feeding) and layer.has_epochs]


def notice_misfit(net: Network, batches: int) -> None:
    for layer in readers_of(net):
        records, size = layer.record_count, layer.batch_size
        if (read := batches * size) != records:
            effect = "some count more than once" if read > records else f"the last {records - read} are left out"
            logger().warning(
                f"{layer.place} has {records} records, and {batches} batches of {size} are {read}: {effect}."
            )


def plan_exact_pass(net: Network) -> list[int]:
    """Makes the net end its records with a short batch. Returns the sizes of the batches of one pass over them."""
    readers = readers_of(net)
    if len({(layer.record_count, layer.batch_size) for layer in readers}) != 1:
        raise ConfigError(
            "One exact pass needs Data, ImageData or HDF5Data layers, all with the same number of records and the same "
            "batch_size. Give a number of batches instead."
        )
    for layer in readers:
        layer.single_pass = True
    records, size = readers[0].record_count, readers[0].batch_size
    sizes = [min(size, records - first) for first in range(0, records, size)]
    if sizes[-1] != size:
        _check_batch_size(net, readers, sizes[-1])
    return sizes


def _check_batch_size(net: Network, readers: list[Feeding], size: int) -> None:
    tops = [Value(top) for layer in readers for top in layer.spec.top]
    try:
        net.graph.shapes({top: (size, *net.shapes[top][1:]) for top in tops})
    except NetError as error:
        raise NetError(
            f"One exact pass ends with a batch of {size}, which this net cannot take. Make batch_size divide the "
            f"{readers[0].record_count} records, or give a number of batches. The cause: {error}"
        ) from None
