"""`recaffe extract_features`."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from recaffe.cli.flags import parse_flags
from recaffe.errors import ConfigError, NetError
from recaffe.formats import datum, schema
from recaffe.formats.database import check_new_databases, write_database
from recaffe.formats.files import output_folder
from recaffe.tools.glog import glog, logger

if TYPE_CHECKING:
    from recaffe.net.network import Network

USAGE = """usage: recaffe extract_features WEIGHTS MODEL BLOB[,…] DB[,…] BATCHES lmdb|leveldb [CPU|GPU [ID]]

Writes each blob to a new database, one record for each sample. With `all` as BATCHES, each record of the net's
database or list is read exactly once."""


def main(arguments: list[str]) -> None:
    flags, positional = parse_flags(arguments, USAGE, {})
    if not 6 <= len(positional) <= 8:
        raise ConfigError(f"There are {len(positional)} arguments. The {USAGE.splitlines()[0]}")
    weights, model, blob_list, database_list, count, backend, *hardware = positional
    mode, gpu = [*hardware, *["CPU", "0"][len(hardware) :]]
    if count != "all" and not (count.isdecimal() and int(count)):
        raise ConfigError(f'BATCHES is "{count}". Give a number from 1 up, or all.')
    if mode not in ("CPU", "GPU"):
        raise ConfigError(f'The mode is "{mode}". Choose CPU or GPU.')
    blobs, databases = blob_list.split(","), database_list.split(",")
    if len(blobs) != len(databases):
        raise ConfigError(f'The blobs are "{blob_list}", and the databases "{database_list}". Give each blob its own.')
    check_new_databases(databases)

    import recaffe.pycaffe.python_layer  # noqa: F401  It registers its layer type.
    from recaffe.tools import coverage
    from recaffe.tools.nets import copy_weights, net_of

    with glog(flags.minloglevel, flags.log_dir):
        net = net_of(model, schema.TEST, gpu if mode == "GPU" else "")
        copy_weights(net, [weights])
        if count == "all":
            batches = len(coverage.plan_exact_pass(net))
        else:
            coverage.notice_misfit(net, batches := int(count))
        logger().info("Extracting Features")
        _extract(net, dict(zip(databases, blobs, strict=True)), batches, backend)
        logger().info("Successfully extracted the features!")


def _extract(net: "Network", blobs: Mapping[str, str], batches: int, backend: str) -> None:
    """`blobs` gives each database's blob."""
    import torch

    counts = dict.fromkeys(blobs, 0)
    with ExitStack() as stack, torch.no_grad():
        # Every database is closed before the first takes its name, so a failure leaves none.
        folders = {path: stack.enter_context(output_folder(path)) for path in blobs}
        writers = {path: stack.enter_context(write_database(folder, backend)) for path, folder in folders.items()}
        for _ in range(batches):
            values = net.compute(None, blobs.values())
            for path, name in blobs.items():
                array = values[name].cpu().numpy()
                if array.ndim > 4:
                    raise NetError(
                        f'"{name}" has {array.ndim} axes, and a record holds a batch\'s 3. Flatten it first.'
                    )
                for sample in array.reshape(array.shape + (1,) * (4 - array.ndim)):
                    writers[path].put(f"{counts[path]:010}", datum.from_array(sample).SerializeToString())
                    counts[path] += 1
    for path, name in blobs.items():
        logger().info(f"Extracted features of {counts[path]} query images for feature blob {name}")
