"""Band order from color tags, from pixel statistics, or from ``--bands``."""

import numpy as np
import pytest
import rasterio
from scene_support import draw_markers, generate_farmland, write_raster, write_tiles

from mmgdv.errors import RasterError
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.warped_reader import open_warped_reader

RGB = generate_farmland()
# Three bands with identical statistics, so that no band order is more likely than another.
AMBIGUOUS = np.dstack(
    [np.rot90(draw_markers([], (384, 384))[..., 0], rotation_count) for rotation_count in range(3)]
)


def read_bands(file):
    with open_warped_reader(file, ReadOptions(1.0)) as reader:
        return reader.raster.decoding.bands


def add_infrared(pixels):
    return np.dstack([pixels, 255 - pixels[..., 1]])


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda pixels: pixels, {}),
        (add_infrared, {}),
        (add_infrared, dict(photometric="minisblack")),
        (lambda pixels: pixels * np.uint16(3) + np.uint16([250, 300, 90]), {}),
        (lambda pixels: add_infrared(pixels) * np.uint16(8), dict(photometric="rgb")),
    ],
)
def test_statistics_order_untagged_and_default_tagged_bands(tmp_path, convert, options):
    red_first = write_raster(tmp_path / "rgb.tif", convert(RGB), **options)
    blue_first = write_raster(tmp_path / "bgr.tif", convert(RGB[..., ::-1]), **options)
    assert (read_bands(red_first), read_bands(blue_first)) == ((1, 2, 3), (3, 2, 1))


@pytest.mark.parametrize("name", ["rasters/naip_towers.tif", "scenes/tauranga_6.tif"])
def test_band_order_of_real_scenes_is_inferred(real_data, tmp_path, name):
    assert read_bands(real_data / name) == (1, 2, 3)
    with rasterio.open(real_data / name) as scene:
        bgr = scene.read((3, 2, 1), out_shape=(3, 1024, 1024)).transpose(1, 2, 0)
    assert read_bands(write_raster(tmp_path / "a.tif", bgr * np.uint16(8))) == (3, 2, 1)


def test_ambiguous_band_order_is_rejected_unless_the_model_is_invariant(marker, tmp_path, capsys):
    def set_descriptions(raster):
        raster.descriptions = ("B2", "B3", "B4")

    assert read_bands(write_raster(tmp_path / "uint8.tif", AMBIGUOUS)) == (1, 2, 3)
    scenes = [
        write_raster(tmp_path / "uint16.tif", AMBIGUOUS * np.uint16(8)),
        write_raster(tmp_path / "described.tif", AMBIGUOUS, on_write=set_descriptions),
        write_tiles(tmp_path / "tiles", AMBIGUOUS * np.uint16(8), 200),
    ]
    for scene in scenes:
        with pytest.raises(RasterError, match=r"\.tif does not name the colors.*--bands 3,2,1"):
            marker.detect(scene)
    capsys.readouterr()  # Discard the log of those failures.
    assert marker.detect(scenes[0], bands=(3, 2, 1)).area_km2 > 0
    marker.update_metadata(band_order_invariant=True)
    assert not marker.detect(scenes).failures
    assert "--bands" not in capsys.readouterr().err
