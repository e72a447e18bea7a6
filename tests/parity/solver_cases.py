"""Solvers for one small net. Its records repeat every five steps, because Caffe resumes at the first record."""

from pathlib import Path

from tests.parity.building import layer
from tests.parity.net_cases import convolution, dense, normalised

STEPS = 20
SNAPSHOT = 10

NET = (
    layer("HDF5Data", "", "data label", 'source: "files.txt" batch_size: 4')
    + convolution("data", "map", "kernel_size: 2 bias_term: false", outputs=3, more="param { decay_mult: 2 }")
    + normalised("map")
    + dense("map", "first", "param { lr_mult: 0.5 } param { lr_mult: 2 decay_mult: 0 }")
    + layer("TanH", "first", "first")
    + dense("first", "second", 'param { name: "w" } param { lr_mult: 0 }')
    + dense("second", "scores", 'param { name: "w" }')
    + dense("first", "unreached")
    + layer("SoftmaxWithLoss", "scores label", "loss")
)

FIXED = 'base_lr: 0.05 lr_policy: "fixed"'
STEPPED = 'base_lr: 0.05 lr_policy: "multistep" gamma: 0.5 stepvalue: [4, 5, 14]'
SOLVERS = {
    "SGD": f"{STEPPED} momentum: 0.9",
    "Nesterov": f'type: "Nesterov" {STEPPED} momentum: 0.9',
    "AdaGrad": f'type: "AdaGrad" {STEPPED}',
    "RMSProp": f'type: "RMSProp" {STEPPED} rms_decay: 0.9 delta: 0.01',
    "AdaDelta": 'type: "AdaDelta" base_lr: 1 lr_policy: "fixed" momentum: 0.9 delta: 1e-4',
    "Adam": f'type: "Adam" {STEPPED} momentum: 0.9 momentum2: 0.99 delta: 1e-3',
    "Adam_defaults": f"solver_type: ADAM {FIXED}",
    "plain": FIXED,
    "step": 'base_lr: 0.05 momentum: 0.5 lr_policy: "step" gamma: 0.5 stepsize: 6',
    "exp": 'base_lr: 0.05 momentum: 0.5 lr_policy: "exp" gamma: 0.9',
    "inv": 'base_lr: 0.05 momentum: 0.5 lr_policy: "inv" gamma: 0.3 power: 0.75',
    "poly": 'base_lr: 0.05 momentum: 0.5 lr_policy: "poly" power: 0.9',
    "sigmoid": 'base_lr: 0.05 momentum: 0.5 lr_policy: "sigmoid" gamma: -0.4 stepsize: 8',
    "L1": f'{FIXED} momentum: 0.5 regularization_type: "L1"',
    "clipped": f"{FIXED} momentum: 0.5 clip_gradients: 0.5",
    "iter_size": f"{FIXED} momentum: 0.5 iter_size: 3",
    "all_at_once": f'type: "Adam" {STEPPED} momentum: 0.8 iter_size: 2 clip_gradients: 1 regularization_type: "L1"',
    "SGD_hdf5": f"{STEPPED} momentum: 0.9 snapshot_format: HDF5",
    "Adam_hdf5": f'type: "Adam" {STEPPED} momentum: 0.9 snapshot_format: HDF5',
}
RESUMED = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "SGD_hdf5", "Adam_hdf5")


def write_solver(name):
    """In the working directory. Returns its path."""
    Path("net.prototxt").write_text(NET)
    common = f'net: "net.prototxt" solver_mode: CPU max_iter: {STEPS} weight_decay: 0.02 snapshot: {SNAPSHOT}'
    Path(f"{name}.prototxt").write_text(f'{common} snapshot_prefix: "{name}" {SOLVERS[name]}')
    return f"{name}.prototxt"


def snapshot_files(name):
    return [f"{name}_iter_{SNAPSHOT}.{kind}{'.h5' * name.endswith('hdf5')}" for kind in ("caffemodel", "solverstate")]
