"""Training decodes a TIFF as ``detect`` does."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from scene_support import draw_markers, generate_farmland, write_raster
from support import load_validated_labels

from mmgdv.datasets.dataset import LabelledImages
from mmgdv.datasets.images import read_image
from mmgdv.datasets.transforms.loading import LoadImage
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.rescale import DEFAULT_BAND_PERCENTILES
from mmgdv.raster.warped_reader import open_warped_reader

RGB = generate_farmland((256, 256))
INFRARED = draw_markers([], (256, 256))[..., 0]


def load_rasters(directory):
    (directory / "classes.txt").write_text("tower\n")
    for file in [*directory.glob("*.tif"), *directory.glob("*.png")]:
        file.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2\n")
    return load_validated_labels(directory)


def read_rgb(sample):
    return read_image(sample.image, sample.upright, sample.decoding)[..., ::-1]


def test_tiff_variants_decode_to_the_same_pixels(tmp_path, capfd):
    write_raster(tmp_path / "infrared_as_alpha.tif", np.dstack([RGB, INFRARED]))
    write_raster(tmp_path / "untagged.tif", np.dstack([RGB, INFRARED]), photometric="minisblack")
    write_raster(tmp_path / "zstd.tif", RGB, compress="zstd", interleave="band", bigtiff="yes")
    orientation = {ExifTags.Base.Orientation: 6}
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "rotated.tif", tiffinfo=orientation)
    labels = load_rasters(tmp_path)
    assert (labels.errors, len(labels.samples)) == ([], 4)
    assert all(np.array_equal(read_rgb(sample), RGB) for sample in labels.samples)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("truncated_size", [6, 50_000])
def test_unusable_tiffs_are_reported(tmp_path, truncated_size):
    file = write_raster(tmp_path / "a.tif", RGB)
    file.write_bytes(file.read_bytes()[:truncated_size])
    write_raster(tmp_path / "b.tif", np.dstack([RGB, RGB]))
    assert sorted(error.cause for error in load_rasters(tmp_path).errors) == [
        "it does not specify which of its 6 bands are red, green and blue; write 8-bit tiles with "
        "'mmgdv data chip'",
        "the file is corrupt or truncated",
    ]


@pytest.mark.parametrize(
    ("suffix", "convert"),
    [
        (".tif", lambda rgb: rgb[..., ::-1]),
        (".tif", lambda rgb: np.dstack([rgb[..., ::-1], INFRARED]) * np.uint16(3) + 200),
        (".tif", lambda rgb: rgb / np.float32(900)),
        (".png", lambda rgb: rgb * np.uint16(8)),
    ],
)
def test_tiles_are_decoded_as_detect_decodes_their_scene(tmp_path, suffix, convert):
    pixels = convert(RGB)
    with open_warped_reader(
        write_raster(tmp_path / "scene.tif", pixels), ReadOptions(1.0)
    ) as reader:
        expected = reader.read_window(0, 0, 256).rgb.astype(int)
    assert np.corrcoef(expected[..., 0].ravel(), RGB[..., 0].ravel())[0, 1] > 0.99
    for index, half in enumerate(np.hsplit(pixels, 2)):
        write_raster(tmp_path / "data" / f"scene_{index}_0{suffix}", half)
    labels = load_rasters(tmp_path / "data")
    actual = np.hstack([read_rgb(sample) for sample in labels.samples])
    assert abs(actual - expected).max() <= 1
    assert labels.band_percentiles == (
        None if pixels.dtype == np.uint8 else DEFAULT_BAND_PERCENTILES
    )


def test_data_loader_applies_the_decoding(tmp_path):
    write_raster(tmp_path / "a.tif", RGB[..., ::-1] * np.uint16(8))
    samples = load_rasters(tmp_path).samples
    dataset = LabelledImages(
        samples=samples, metainfo=dict(classes=["tower"]), pipeline=[LoadImage()]
    )
    assert np.array_equal(dataset[0]["img"][..., ::-1], read_rgb(samples[0]))
