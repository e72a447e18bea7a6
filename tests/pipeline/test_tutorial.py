"""The tutorial's commands, in its order. Only the model is smaller; what its reader does by hand is done here."""

import io
import json
import re
import shutil
import sys
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image

from tests.pipeline.serving import listening
from tests.test_docs import REPOSITORY
from tests.workflow.workspaces import edit, environment, shell, trainings_in

BLOCKS = re.findall(r"```\w+\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL)
COLOURS = {"roof": (200, 60, 40), "pool": (30, 120, 230)}


def write_export(folder, numbers, classes=("roof",)):
    """As CVAT writes COCO."""
    (folder / "images").mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": i, "name": n} for i, n in enumerate(classes, 1)]}
    for number in numbers:
        rng = np.random.default_rng(number)
        pixels = rng.integers(40, 110, (64, 96, 3), np.uint8)
        name = f"{rng.bytes(4).hex()}.png"
        coco["images"].append({"id": number, "file_name": name, "height": 64, "width": 96})
        for index, label in enumerate(classes):
            x, y = 48 * index + int(rng.integers(20)), int(rng.integers(36))
            pixels[y : y + 24, x : x + 24] = COLOURS[label]
            outline = [x, y, x + 24, y, x + 24, y + 24, x, y + 24]
            coco["annotations"].append({"image_id": number, "category_id": index + 1, "segmentation": [outline]})
        Image.fromarray(pixels).save(folder / "images" / name)
    (folder / "annotations").mkdir()
    (folder / "annotations/instances_default.json").write_text(json.dumps(coco))


@pytest.mark.slow
def test_it_leads_to_a_served_model_that_knows_both_classes(tmp_path):
    init, train, sweep, adopt, draft, keep, new_class, go_on, score, register, serve, ask = BLOCKS

    def typed(commands):
        return shell(tmp_path, "sh", "-ec", commands)

    write_export(tmp_path / "data/roofs/round-1", range(10))
    typed(init.replace("--minutes 10", "--model tiny --minutes 1"))
    params = tmp_path / "params.yaml"
    params.write_text(re.sub(r"(max_iter|test_interval|snapshot): \d+", r"\1: 60", params.read_text()))
    assert trainings_in(typed(train)) == 1
    ranking = typed(sweep)
    assert trainings_in(ranking) == 6 and ranking.split()[-5:-1] == adopt.split()[:4]
    typed(adopt)

    write_export(tmp_path / "data/roofs/round-2", range(10, 20), tuple(COLOURS))
    shutil.copytree(tmp_path / "data/roofs/round-2/images", tmp_path / "next-batch")
    typed(draft)
    assert len(json.loads((tmp_path / "drafts/polygons.json").read_text())["images"]) == 10
    typed(keep)
    edit(tmp_path / "conf/dataset/own.yaml", '["roof"]}\n', '["roof"]}\n' + new_class)
    assert trainings_in(typed(go_on)) == 1

    write_export(tmp_path / "elsewhere", range(20, 24), tuple(COLOURS))
    typed(score)
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["all"]["per_class"]["pool"]["iu"] > 0.5
    shell(tmp_path, sys.executable, "-c", register, MLFLOW_DISABLE_TELEMETRY="true")
    Image.open(min((tmp_path / "elsewhere/images").iterdir())).save(tmp_path / "photo.jpg")
    with listening(serve.split(), tmp_path, environment()) as address:
        [answer] = json.loads(typed(ask.replace("http://127.0.0.1:5000", address)))["predictions"]
    assert set(np.unique(Image.open(io.BytesIO(b64decode(answer["mask"]))))) == {0, 1, 2}
