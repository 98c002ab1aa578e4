"""Shared test helpers, mainly writers of the same labelled images in each label format."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn

from mmgdv.datasets.reading import read_labels
from mmgdv.datasets.validation import assign_digests, validate_labels

ROOT = Path(__file__).parents[1]
TINY_CONFIG = ROOT / "tests" / "tiny.py"


class Tile(NamedTuple):
    """A labelled image. Each box is (class name, x1, y1, x2, y2)."""

    name: str
    pixels: np.ndarray
    boxes: list


def make_noise_image(seed, width=80, height=64):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def make_tiles(count, classes=("tower",), name="{:03}.png", first=0):
    return [
        Tile(
            name.format(n),
            make_noise_image(n),
            [(classes[n % len(classes)], 10 + n % 9, 8, 40 + n % 9, 36)],
        )
        for n in range(first, first + count)
    ]


def read_coco_tiles(label_file):
    """Return the tiles of a COCO file with images in ``images/``, renamed to lossless PNG."""
    coco = json.loads(label_file.read_bytes())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    return [
        Tile(
            f"{Path(image['file_name']).stem}.png",
            cv2.imread(str(label_file.parent / "images" / image["file_name"])),
            [
                (names[box["category_id"]], x, y, x + width, y + height)
                for box in coco["annotations"]
                if box["image_id"] == image["id"]
                for x, y, width, height in [box["bbox"]]
            ],
        )
        for image in coco["images"]
    ]


def write_file(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(content, ensure_ascii=False) if isinstance(content, dict) else content
    file.write_bytes(text.encode() if isinstance(text, str) else text)
    return file


def write_tile_images(directory, tiles):
    for tile in tiles:
        write_file(
            directory / tile.name, cv2.imencode(Path(tile.name).suffix, tile.pixels)[1].tobytes()
        )


def list_classes(tiles):
    return sorted({box[0] for tile in tiles for box in tile.boxes})


def make_coco_json(tiles, category_ids=None, first_id=1):
    ids = category_ids or {name: n for n, name in enumerate(list_classes(tiles), first_id)}
    boxes = [(image, box) for image, tile in enumerate(tiles, first_id) for box in tile.boxes]
    return dict(
        images=[
            dict(id=n, file_name=t.name, width=t.pixels.shape[1], height=t.pixels.shape[0])
            for n, t in enumerate(tiles, first_id)
        ],
        categories=[dict(id=n, name=name) for name, n in ids.items()],
        annotations=[
            dict(id=n, image_id=image, category_id=ids[name], bbox=[x1, y1, x2 - x1, y2 - y1])
            for n, (image, (name, x1, y1, x2, y2)) in enumerate(boxes, first_id)
        ],
    )


def make_voc_xml(tile, extra=""):
    height, width, _ = tile.pixels.shape
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2 in tile.boxes
    )
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation>{extra}<filename>{tile.name}</filename>{size}{objects}</annotation>"


def make_yolo_rows(tile, classes):
    height, width, _ = tile.pixels.shape
    return "".join(
        f"{classes.index(name)} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} "
        f"{(x2 - x1) / width} {(y2 - y1) / height}\n"
        for name, x1, y1, x2, y2 in tile.boxes
    )


def make_labelme_json(tile):
    shapes = [
        dict(label=name, shape_type="rectangle", points=[[x1, y1], [x2, y2]])
        for name, x1, y1, x2, y2 in tile.boxes
    ]
    height, width, _ = tile.pixels.shape
    return dict(shapes=shapes, imagePath=tile.name, imageWidth=width, imageHeight=height)


def write_coco(directory, tiles, name="labels.json", **options):
    write_tile_images(directory / "images", tiles)
    write_file(directory / name, make_coco_json(tiles, **options))
    return directory


def write_voc(directory, tiles, extra=""):
    write_tile_images(directory / "JPEGImages", tiles)
    for tile in tiles:
        write_file(
            (directory / "Annotations" / tile.name).with_suffix(".xml"), make_voc_xml(tile, extra)
        )
    return directory


def write_yolo(directory, tiles, classes=None, split=""):
    """Write YOLO labels, and ``classes.txt`` unless ``classes`` is provided."""
    if classes is None:
        write_file(directory / "classes.txt", "\n".join(classes := list_classes(tiles)))
    write_tile_images(directory / "images" / split, tiles)
    for tile in tiles:
        write_file(
            (directory / "labels" / split / tile.name).with_suffix(".txt"),
            make_yolo_rows(tile, classes),
        )
    return directory


def write_labelme(directory, tiles):
    write_tile_images(directory, tiles)
    for tile in tiles:
        write_file((directory / tile.name).with_suffix(".json"), make_labelme_json(tile))
    return directory


WRITERS = dict(COCO=write_coco, VOC=write_voc, YOLO=write_yolo, LabelMe=write_labelme)


def load_validated_labels(data):
    labels = read_labels(data)
    assign_digests(labels)
    validate_labels(labels)
    return labels


def get_boxes_by_image(labels):
    assert labels.errors == []
    return {
        sample.image.name: [(b.name, *(round(v, 3) for v in b.xyxy)) for b in sample.boxes]
        for sample in labels.samples
    }


def get_expected_boxes(tiles):
    return {tile.name: list(tile.boxes) for tile in tiles}


def hash_directory_files(directory):
    files = (file for file in directory.rglob("*") if file.is_file())
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in files}


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def randomize_norm_layers(module, seed=0):
    """Return ``module`` in float64 and eval mode, with random BatchNorm and pointwise weights."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1.5)
                layer.bias.normal_(0, 0.5)
                layer.running_mean.normal_(0, 0.5)
                layer.running_var.uniform_(0.3, 1.5)
            elif hasattr(layer, "pointwise"):
                layer.pointwise.weight.normal_(0, 0.1)
    return module.double().eval()
