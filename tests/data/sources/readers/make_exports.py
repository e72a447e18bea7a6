"""Writes exports.tar.xz with other people's writers, which are too large to install for every test run.

pip install datumaro supervision label-studio-sdk && python -m tests.data.sources.readers.make_exports
"""

import json
import tarfile
import tempfile
from pathlib import Path

import cv2
import numpy as np

NAMES = ["background", "road", "Fußgänger"]
SPLITS = ["train"] * 3 + ["val", "test"]


def scene(seed):
    """An image, its label, and the label's two polygons."""
    random = np.random.default_rng(seed)
    label, polygons = np.zeros((60, 90), np.uint8), []
    for index in 1, 2:
        angles = np.linspace(0, 2 * np.pi, 7)[:-1] + random.uniform(0, 1)
        points = (np.column_stack([np.cos(angles), np.sin(angles)]) * random.uniform(12, 18, (6, 1))).round()
        polygons.append((points + np.array([44 * index - 22, random.integers(22, 38)])).astype(np.int32))
        cv2.fillPoly(label, polygons[-1:], index)
    return (60 * label[..., None] + 8 * seed + np.zeros(3)).astype(np.uint8), label, polygons


def with_datumaro(out):
    import datumaro as dm

    def dataset(draw):
        items = []
        for seed, split in enumerate(SPLITS):
            image, label, polygons = scene(seed)
            shapes = [draw(label == index, polygons[index - 1], index) for index in (1, 2)]
            media = dm.Image.from_numpy(image)
            items.append(dm.DatasetItem(f"s{seed}", subset=split, media=media, annotations=shapes))
        return dm.Dataset.from_iterable(items, categories=NAMES)

    outlines = dataset(lambda _, points, index: dm.Polygon(points.ravel().tolist(), label=index, id=index))
    masks = dataset(lambda inside, _, index: dm.Mask(inside.astype(np.uint8), label=index, id=index))
    outlines.export(str(out / "cvat"), "cvat", save_media=True, image_ext=".png")
    outlines.export(str(out / "coco"), "coco_instances", save_media=True, image_ext=".png")
    masks.export(str(out / "cvat masks"), "cvat", save_media=True, image_ext=".png")
    masks.export(str(out / "voc"), "voc_segmentation", save_media=True, label_map="source")
    masks.export(str(out / "cityscapes"), "cityscapes", save_media=True, label_map="source")
    masks.export(str(out / "camvid"), "camvid", save_media=True, label_map="source")


def with_supervision(out):
    import supervision as sv

    for split in dict.fromkeys(SPLITS):
        seeds = [seed for seed, own in enumerate(SPLITS) if own == split]
        paths = {seed: str(out.parent / f"s{seed}.png") for seed in seeds}
        found = {}
        for seed, path in paths.items():
            image, label, _ = scene(seed)
            cv2.imwrite(path, image)
            masks = np.stack([label == 1, label == 2])
            found[path] = sv.Detections(sv.mask_to_xyxy(masks), masks, class_id=np.arange(2))
        dataset = sv.DetectionDataset(NAMES[1:], list(found), found)
        dataset.as_yolo(*(str(out / "yolo" / part) for part in (f"{split}/images", f"{split}/labels", "data.yaml")))


def with_label_studio(out):
    from label_studio_sdk.converter import brush

    (out / "label studio").mkdir()
    tasks = []
    for seed in range(len(SPLITS)):
        image, label, _ = scene(seed)
        cv2.imwrite(str(out / "label studio" / f"s{seed}.png"), image)
        results = []
        for index in 1, 2:
            cv2.imwrite(layer := str(out.parent / "layer.png"), (label == index) * np.uint8(255))
            results += brush.image2annotation(layer, NAMES[index], "tag", "image")["result"]
        data = {"image": f"/data/upload/3/0a1b2c3d-s{seed}.png"}
        tasks.append({"id": seed, "data": data, "annotations": [{"result": results}]})
    (out / "label studio/project.json").write_text(json.dumps(tasks))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (out := Path(folder, "exports")).mkdir()
        for write in with_datumaro, with_supervision, with_label_studio:
            write(out)
        with tarfile.open(Path(__file__).with_name("exports.tar.xz"), "w:xz") as archive:
            for path in sorted(out.iterdir()):
                archive.add(
                    path, path.name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
                )
