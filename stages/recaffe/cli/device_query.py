"""`recaffe device_query`."""

from recaffe.cli.caffe_flags import parse_caffe_flags
from recaffe.tools.glog import glog, logger

USAGE = """usage: recaffe device_query [-gpu 0,1]

Describes these GPUs, or all of them."""


def main(arguments: list[str]) -> None:
    flags = parse_caffe_flags(arguments, USAGE, "", "gpu")

    import torch

    from recaffe.net.gpus import gpu_count, gpu_fault
    from recaffe.tools.nets import gpu_or_cpu, gpus_of

    with glog(flags.minloglevel, flags.log_dir):
        logger().info(f"Querying GPUs {flags.gpu}")
        gpus = gpus_of(flags.gpu or "all")
        if not gpu_count():
            logger().warning(gpu_fault() or "torch finds no GPU, so everything runs on the CPU.")
            return
        for gpu in gpus:
            properties = torch.cuda.get_device_properties(gpu_or_cpu(gpu))
            facts = {
                "Device id": gpu,
                "Major revision number": properties.major,
                "Minor revision number": properties.minor,
                "Name": properties.name,
                "Total global memory": properties.total_memory,
                "Warp size": properties.warp_size,
                "Maximum threads per multiprocessor": properties.max_threads_per_multi_processor,
                "Number of multiprocessors": properties.multi_processor_count,
            }
            for name, value in facts.items():
                logger().info(f"{name + ':':30} {value}")
