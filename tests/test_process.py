"""What the library does to a process that is not ours. Each test needs a new one."""

import subprocess
import sys
from pathlib import Path

MODEL = Path(__file__).parent / "stored/v1/model"
WATCHING = f"""
import ctypes, os, sys, threading
import numpy as np, torch, cv2
from PIL import Image

changes, matmul, cudnn = [], torch.backends.mkldnn.matmul, torch.backends.cudnn
def watch(kind, name):
    original = getattr(kind, name)
    setattr(kind, name, lambda *arguments: changes.append(arguments[1]) or original(*arguments))
watch(type(matmul), "__setattr__")
ctypes.CDLL.mallopt = lambda *arguments: changes.append("mallopt")
def settings():
    return Image.MAX_IMAGE_PIXELS, cudnn.allow_tf32, matmul.fp32_precision, dict(os.environ), list(sys.meta_path)
before = settings()

import recaffe
from recaffe.net.rewrites.products import product
os.chdir({str(MODEL)!r})
"""


def output_of(code, *arguments):
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_loading_and_predicting_change_no_setting(tmp_path):
    code = f"""{WATCHING}
cv2.imwrite(sys.argv[1], np.zeros((40, 40, 3), np.uint8))
recaffe.Segmenter.load(".").predict(sys.argv[1])
recaffe.Net("deploy.prototxt", recaffe.TEST).forward()
a = torch.randint(-4096, 4096, (2, 90, 70))
assert torch.equal(product(a.float(), a.sign().mT.float()).long(), a @ a.sign().mT)
print(settings() == before, *changes)
"""
    assert output_of(code, tmp_path / "image.png") == ["True"]


def test_a_solver_may_tune_it_but_no_threads_leave_the_precision_changed():
    code = f"""{WATCHING}
solver = recaffe.get_solver("solver.prototxt")
solver.net.copy_from("model.caffemodel")
solver.step(1)
x = torch.ones(64, 64)
threads = [threading.Thread(target=lambda: [product(x, x) for _ in range(500)]) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(matmul.fp32_precision == before[2], recaffe.process.is_ours())
"""
    assert output_of(code) == ["True", "True"]


def test_stages_and_the_tools_for_data_load_nothing_of_pycaffe():
    code = """
import sys, recaffe.workflow, recaffe.segmentation.training.loop, recaffe.cli.convert_imageset, recaffe.tools.solver
print(*[name for name in sys.modules if "pycaffe" in name], "done")
"""
    assert output_of(code) == ["done"]
