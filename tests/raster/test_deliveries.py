"""Vendor deliveries, sidecar georeferences and ground control points."""

import cv2
import numpy as np
import pytest
from pyproj import CRS
from rasterio.control import GroundControlPoint
from scene_support import (
    NORTH,
    UTM,
    UTM_TRANSFORM,
    WEST,
    assert_detections,
    draw_markers,
    read_layer,
    write_raster,
)

from mmgdv.errors import RasterError

RGB = draw_markers()
WORLD_FILE = f"1\n0\n0\n-1\n{WEST + 0.5}\n{NORTH - 0.5}\n"


def test_delivery_is_searched_without_its_previews_and_masks(marker, tmp_path, capsys):
    directory, previews = tmp_path / "order", ["01-BROWSE.JPG", "PREVIEW_PHR1A.png", "LOGO.JPG"]
    scene = write_raster(directory / "scene.NTF", RGB, driver="NITF", icords="N")
    for name in previews:
        cv2.imwrite(str(directory / name), RGB[::8, ::8])
    write_raster(directory / "scene_udm2.tif", np.ones((99, 99, 8), np.uint8))
    write_raster(directory / "MASKS" / "roi.tif", np.ones((99, 99), np.uint8))
    result = marker.detect(directory)
    assert_detections(result, tolerance_m=1)
    assert (result.failures, {tower.source for tower in result.towers}) == ({}, {"scene.NTF"})
    messages = capsys.readouterr().err
    assert all(name in messages for name in (*previews, "scene_udm2.tif", "roi.tif"))

    for file in directory.glob(f"{scene.name}*"):
        file.unlink()
    with pytest.raises(RasterError, match=r"only previews and masks: 01-BROWSE\.JPG"):
        marker.detect(directory)
    (directory / "scene.ecw").write_bytes(b"not readable without a licence")
    with pytest.raises(RasterError, match=r"Cannot read .*scene\.ecw"):
        marker.detect(directory)


def test_imagery_with_a_mask_or_preview_word_in_its_name_is_searched(marker, tmp_path):
    write_raster(tmp_path / "in" / "cloud_free.tif", RGB)
    write_raster(tmp_path / "in" / "browse_island.tif", RGB)
    out = marker.detect(tmp_path / "in", tmp_path / "out.gpkg").out
    assert len(read_layer(out, "footprint")[0]) == 2


@pytest.mark.parametrize(
    ("name", "world_name", "crs_name", "wkt_version"),
    [
        ("a.jpg", "a.jgw", "a.prj", "WKT1_ESRI"),
        ("a.PNG", "a.PGW", "a.PRJ", "WKT2_2019"),
        ("a.tif", "a.wld", "a.tif.prj", "WKT1_GDAL"),
    ],
)
def test_sidecars_georeference_an_image(marker, tmp_path, name, world_name, crs_name, wkt_version):
    cv2.imwrite(str(file := tmp_path / name), RGB[..., ::-1])
    (tmp_path / world_name).write_text(WORLD_FILE)
    (tmp_path / crs_name).write_text(CRS(UTM).to_wkt(wkt_version) + "\r\n", "utf-8-sig")
    assert_detections(marker.detect(file), tolerance_m=1)


def test_unusable_sidecar_is_reported_by_name(marker, tmp_path, capsys):
    cv2.imwrite(str(file := tmp_path / "a.png"), RGB)
    (world_file := tmp_path / "a.pgw").write_text(WORLD_FILE)
    assert marker.detect(file).crs is None
    assert "a.pgw cannot be used" in capsys.readouterr().err
    (tmp_path / "a.prj").write_text("UTM, probably")
    with pytest.raises(RasterError, match=r"a\.prj contains no valid CRS"):
        marker.detect(file)
    world_file.write_text("1\n0\n")
    with pytest.raises(RasterError, match=r"a\.pgw cannot georeference a\.png"):
        marker.detect(file)


@pytest.mark.parametrize(
    "points_raster_px",
    [
        [(x, y) for x in (0, 250, 500) for y in (0, 460)],
        [(x, y) for x in (0, 500) for y in range(0, 461, 92)],
        [(0, 0), (250, 1), (500, 0), (0, 460), (250, 459.5), (500, 460)],
        [(x, y) for x in (0, 250, 500) for y in (0, 230, 460)],
    ],
)
def test_gcp_fit_is_stable_for_any_arrangement(marker, tmp_path, points_raster_px):
    """Each point has an error of up to 0.2 m, which an ill-conditioned polynomial would amplify."""
    errors_m = np.random.default_rng(0).uniform(-0.2, 0.2, (len(points_raster_px), 2))
    gcps = [
        GroundControlPoint(y, x, *(UTM_TRANSFORM @ (x, y) + error))
        for (x, y), error in zip(points_raster_px, errors_m, strict=True)
    ]
    file = write_raster(tmp_path / "a.tif", RGB, None, UTM, gcps=gcps)
    assert_detections(marker.detect(file), tolerance_m=1.3)
