import io
import struct
import zlib

import numpy as np
import pytest
import support
from PIL import ExifTags, Image
from support import Tile, load_validated_labels, make_tiles, write_file

import mmgdv
from mmgdv.datasets.images import read_image
from mmgdv.errors import DataError


def format_errors(labels):
    return "\n".join(map(str, labels.errors))


@pytest.mark.parametrize("name", support.WRITERS)
def test_all_validation_errors_are_reported_before_training(tmp_path, name):
    tiles = make_tiles(10, name="{}.jpg")
    tiles[0].boxes.append(("tower", 5, 5, 5, 20))
    tiles[1].boxes.append(("tower", 100, 5, 120, 20))
    tiles[2].boxes.append(("tower", 75, 5, 120, 20))
    data = support.WRITERS[name](tmp_path / "data", tiles)
    missing, truncated, non_image = (next(data.rglob(f"{n}.jpg")) for n in (3, 4, 5))
    missing.unlink()
    write_file(truncated, truncated.read_bytes()[:-900])
    write_file(non_image, "<html>Not found</html>")
    before = support.hash_directory_files(data)

    with pytest.raises(DataError, match="has 6 validation errors") as caught:
        mmgdv.train(support.TINY_CONFIG, data, tmp_path / "run", epochs=1)
    for expected_message in (
        "of 0.jpg has zero or negative size",
        "of 1.jpg lies outside the 80 x 64 px image",
        "of 2.jpg lies mostly outside",
        "the image 3.",
        "4.jpg: the file is corrupt",
        "5.jpg: the file is corrupt",
    ):
        assert expected_message in str(caught.value)
    assert support.hash_directory_files(data) == before
    assert not (tmp_path / "run").exists()

    labels = load_validated_labels(data)
    labels.handle_errors(skip_bad=True)
    assert sum(note.startswith("Skipped") for note in labels.notes) == 6
    assert [len(sample.boxes) for sample in labels.samples] == [1] * 7


def test_negative_size_is_an_error_and_small_overhang_is_a_note(tmp_path):
    tile = Tile(
        "a.png", support.make_noise_image(0), [("tower", 30, 5, 20, 20), ("tower", -3, 5, 20, 20)]
    )
    labels = load_validated_labels(support.write_coco(tmp_path, [tile]))
    assert "(30, 5, 20, 20) of a.png has zero or negative size" in format_errors(labels)
    assert [box.xyxy for box in labels.samples[0].boxes] == [(-3, 5, 20, 20)]
    assert "past the image's edge" in labels.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("class x y w h\n0 .5 .5 .2 .2", "line 1: 'class' is not a number"),
        ("0 .5 .5 .2", "line 1: the row has 4 fields"),
        ("0 .5 .5 .2 .2 .9", "line 1: the row has 6 fields"),
        ("3 .5 .5 .2 .2", "the class 3 has no name"),
        ("0 nan .5 .2 .2", "'nan' is not a number"),
        ("0 25 22 30 28", "outside"),
        ("0 .5 .5 .2 .2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_yolo_row_is_reported(tmp_path, content, cause):
    write_file(support.write_yolo(tmp_path, make_tiles(2)) / "labels" / "001.txt", content)
    (error,) = load_validated_labels(tmp_path).errors
    assert error.file.name == "001.txt"
    assert cause in error.cause


@pytest.mark.parametrize(
    ("name", "file", "content", "cause"),
    [
        ("VOC", "Annotations/001.xml", "<annotation><object>", "not valid XML"),
        ("VOC", "Annotations/001.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "entities"),
        ("LabelMe", "001.json", '{"shapes": [', "not valid JSON"),
        ("LabelMe", "001.json", "[" * 100_000, "nested too deeply"),
        ("COCO", "test.json", '{"images": [', "not valid JSON"),
    ],
    ids=lambda value: value[:12],
)
def test_corrupt_label_file_is_an_error_and_not_a_background_image(
    tmp_path, name, file, content, cause
):
    write_file(support.WRITERS[name](tmp_path, make_tiles(2)) / file, content)
    labels = load_validated_labels(tmp_path)
    assert f"{tmp_path / file}: " in format_errors(labels)
    assert cause in format_errors(labels)
    assert all(sample.boxes for sample in labels.samples)


def test_class_names_differing_in_case_are_rejected(tmp_path):
    with pytest.raises(DataError, match=r"'Tower' \(000\.json\) and 'tower' \(001\.json\)"):
        load_validated_labels(support.write_labelme(tmp_path, make_tiles(2, ("Tower", "tower"))))


def test_image_size_mismatch_is_reported(tmp_path):
    support.write_voc(tmp_path, make_tiles(1))
    support.write_tile_images(
        tmp_path / "JPEGImages", [Tile("000.png", support.make_noise_image(0, 160, 128), [])]
    )
    assert "the image is 160 x 128 px, but 000.xml states 80 x 64" in format_errors(
        load_validated_labels(tmp_path)
    )


def test_image_over_the_pixel_limit_is_rejected(tmp_path):
    support.write_yolo(tmp_path, make_tiles(2))
    png = bytearray((tmp_path / "images" / "001.png").read_bytes())
    png[16:24] = struct.pack(">II", 50_000, 50_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    write_file(tmp_path / "images" / "001.png", bytes(png))
    assert "001.png: the image exceeds the limit of 100,000,000 pixels" in format_errors(
        load_validated_labels(tmp_path)
    )


def test_missing_labels_or_path_are_rejected(tmp_path):
    support.write_tile_images(tmp_path, make_tiles(1))
    write_file(tmp_path / "README.txt", "Taken in 2024.")
    with pytest.raises(DataError, match="Found no COCO, VOC, LabelMe or YOLO labels"):
        load_validated_labels(tmp_path)
    with pytest.raises(DataError, match="does not exist"):
        load_validated_labels(tmp_path / "typo")


def load_rotated_jpeg(directory, name, labelled_pixels, stored_pixels):
    """Label the white patch of ``labelled_pixels``; save ``stored_pixels`` with a 90° EXIF tag."""
    ys, xs = np.nonzero(labelled_pixels[..., 0])
    box = ("tower", int(xs.min()), int(ys.min()), int(xs.max()) + 1, int(ys.max()) + 1)
    support.WRITERS[name](directory, [Tile("a.jpg", labelled_pixels, [box])])
    tags, content = Image.Exif(), io.BytesIO()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(stored_pixels).save(content, "JPEG", exif=tags)
    write_file(next(directory.rglob("a.jpg")), content.getvalue())
    return load_validated_labels(directory)


@pytest.mark.parametrize(
    ("name", "upright"),
    [
        *((name, True) for name in support.WRITERS),
        ("COCO", False),
        ("VOC", False),
        ("LabelMe", False),
    ],
)
def test_boxes_match_their_objects_under_exif_rotation(tmp_path, name, upright):
    stored_pixels = np.zeros((64, 96, 3), np.uint8)
    stored_pixels[8:24, 8:40] = 255
    labelled_pixels = (
        np.ascontiguousarray(np.rot90(stored_pixels, -1)) if upright else stored_pixels
    )
    (sample,) = load_rotated_jpeg(tmp_path, name, labelled_pixels, stored_pixels).samples
    x1, y1, x2, y2 = map(round, sample.boxes[0].xyxy)
    assert read_image(sample.image, sample.upright)[y1:y2, x1:x2].mean() > 240


def test_ambiguous_exif_rotation_is_reported(tmp_path):
    square = np.zeros((64, 64, 3), np.uint8)
    square[8:24, 8:40] = 255
    assert "a.jpg: the EXIF tag rotates" in format_errors(
        load_rotated_jpeg(tmp_path, "COCO", square, square)
    )
