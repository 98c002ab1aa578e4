"""Window seams, resampling, georeferences and areas of interest."""

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyproj import Geod
from rasterio import warp
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from scene_support import (
    BOXES,
    NORTH,
    UTM,
    UTM_TRANSFORM,
    WEST,
    assert_detections,
    boxes_to_map,
    draw_markers,
    read_layer,
    reproject_shapes,
    write_layer,
    write_raster,
)

from mmgdv.errors import ConfigError, RasterError, VectorError

RGB = draw_markers()


def find_red_cells(rgb):
    """A mock screener, which passes the 16 px cells that are over 30% red."""
    return (rgb[..., 0] > 200).reshape(len(rgb) // 16, 16, -1, 16).mean((1, 3)) > 0.3


@pytest.mark.parametrize("mode", ["windows", "blocks", "screened"])
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 999), width=st.integers(60, 900), height=st.integers(60, 900))
def test_each_object_is_detected_once_and_untruncated(marker, tmp_path, mode, seed, width, height):
    """The objects are dense enough to lie on seams, in corners and in the last rows."""
    if mode != "windows":
        marker.update_metadata(dynamic_input_size=True, input_size=192)
    marker.screener = find_red_cells if mode == "screened" else None
    rng, boxes = np.random.default_rng(seed), []
    for x in range(width, 45, -46):
        for y in range(height, 45, -46):
            (w, h), (dx, dy) = rng.integers(20, 41, 2), rng.integers(0, 2, 2) * 4
            if rng.random() < (0.1 if mode == "screened" else 0.9):
                boxes.append((x - dx - w, y - dy - h, x - dx, y - dy))
    file = write_raster(tmp_path / "a.tif", draw_markers(boxes, (width, height)))
    assert_detections(marker.detect(file), boxes)


def test_object_longer_than_the_overlap_is_merged(marker, tmp_path):
    boxes = [(60, 20, 150, 44), (300, 280, 324, 400)]
    assert_detections(marker.detect(write_raster(tmp_path / "a.tif", draw_markers(boxes))), boxes)


def test_adjacent_objects_on_a_seam_are_not_merged(marker, tmp_path):
    boxes = [(340, 90, 358, 110), (360, 92, 378, 112)]
    assert_detections(marker.detect(write_raster(tmp_path / "a.tif", draw_markers(boxes))), boxes)


def test_screener_reduces_detector_calls_unless_disabled(marker, tmp_path):
    marker.screener, file = (
        find_red_cells,
        write_raster(tmp_path / "a.tif", draw_markers(BOXES[:1])),
    )
    assert_detections(marker.detect(file), BOXES[:1])
    assert len(marker.input_images) == 1
    assert_detections(marker.detect(file, screener=False), BOXES[:1])
    assert len(marker.input_images) > 20


def write_reprojected(file, crs, **options):
    bounds = (WEST, NORTH - 460, WEST + 500, NORTH)
    transform, width, height = warp.calculate_default_transform(
        UTM, crs, 500, 460, *bounds, **options
    )
    return write_warped(file, crs, transform, width, height)


def write_warped(file, crs, transform, width, height):
    bands = np.zeros((3, height, width), np.uint8)
    grids = dict(src_transform=UTM_TRANSFORM, src_crs=UTM, dst_transform=transform, dst_crs=crs)
    warp.reproject(RGB.transpose(2, 0, 1), bands, resampling=warp.Resampling.bilinear, **grids)
    return write_raster(file, bands.transpose(1, 2, 0), transform, crs, nodata=0)


def write_with_gcps(file):
    rotated_transform = UTM_TRANSFORM @ Affine(0, -1, 500, 1, 0, 0)
    corners = [(0, 0), (460, 0), (0, 500), (460, 500)]
    points = [GroundControlPoint(row, col, *rotated_transform @ (col, row)) for col, row in corners]
    return write_raster(file, np.rot90(RGB), None, UTM, gcps=points)


def write_with_rpcs(file):
    with rasterio.open(write_reprojected(file, "EPSG:4326")) as raster:
        pixels, (lon, lat), t = raster.read(), raster.transform @ (0.5, 0.5), raster.transform
    one, by_lon, by_lat = np.eye(20)[:3].tolist()
    rpcs = RPC(300, 500, lat, t.e * 400, one, by_lat, 0, 400, lon, t.a * 400, one, by_lon, 0, 400)
    return write_raster(file, pixels.transpose(1, 2, 0), None, None, rpcs=rpcs, nodata=0)


VARIANT_WRITERS = {
    "degrees": lambda f: write_reprojected(f, "EPSG:4326", resolution=8e-6),
    "web mercator": lambda f: write_reprojected(f, "EPSG:3857"),
    "feet": lambda f: write_reprojected(f, "+proj=utm +zone=33 +datum=WGS84 +units=us-ft"),
    "polar, where north is not up": lambda f: write_reprojected(f, "EPSG:3413"),
    "0.2 m pixels": lambda f: write_raster(
        f, RGB.repeat(5, 0).repeat(5, 1), UTM_TRANSFORM @ Affine.scale(0.2)
    ),
    "2 m pixels": lambda f: write_raster(f, RGB[::2, ::2], UTM_TRANSFORM @ Affine.scale(2)),
    "mirrored": lambda f: write_raster(
        f, RGB[::-1, ::-1], UTM_TRANSFORM @ Affine(-1, 0, 500, 0, -1, 460)
    ),
    "south up": lambda f: write_raster(f, RGB[::-1], UTM_TRANSFORM @ Affine(1, 0, 0, 0, -1, 460)),
    "rotated": lambda f: write_warped(
        f, UTM, UTM_TRANSFORM @ Affine.translation(120, -220) @ Affine.rotation(30), 720, 700
    ),
    "control points": write_with_gcps,
    "RPCs": write_with_rpcs,
}


@pytest.mark.parametrize("variant", VARIANT_WRITERS)
@pytest.mark.parametrize("scale_factor", [1, 1.25])
def test_model_input_is_north_up_at_the_training_resolution(
    marker, tmp_path, variant, scale_factor
):
    marker.update_metadata(scale_factor=scale_factor, object_size=40 * scale_factor)
    result = marker.detect(VARIANT_WRITERS[variant](tmp_path / "a.tif"))
    assert_detections(result, tolerance_m=1.3)
    tallest = next(tower for tower in result.towers if tower.height_m > 30)
    assert (tallest.width_m, tallest.height_m) == pytest.approx((20, 36), abs=2)
    assert result.area_km2 == pytest.approx(0.23, rel=0.06)
    markers = np.concatenate([marker.find_markers(image) for image in marker.input_images])
    assert (markers[:, 2:4] - markers[:, :2]).max(0) == pytest.approx(
        scale_factor * np.array([30, 36]), abs=2
    )


def test_web_mercator_sizes_are_in_ground_metres(marker, tmp_path):
    """At latitude 60 degrees, one Web Mercator unit is half a metre on the ground."""
    file = write_raster(
        tmp_path / "a.tif", draw_markers(BOXES[:1]), Affine(2, 0, 0, 0, -2, 8_399_738), "EPSG:3857"
    )
    (tower,) = marker.detect(file).towers
    assert tower.point == pytest.approx((110, 8_399_738 - 120))
    assert (tower.width_m, tower.height_m) == pytest.approx((30, 20), rel=0.004)


def test_coarse_raster_and_unknown_model_resolution_are_rejected(marker, tmp_path):
    file = write_raster(tmp_path / "a.tif", RGB, UTM_TRANSFORM @ Affine.scale(10))
    with pytest.raises(RasterError, match=r"a\.tif has pixels of 10 m, too coarse for 1 m"):
        marker.detect(file)
    with pytest.raises(ConfigError, match="records 1 m, not 10 m"):
        marker.detect(file, model_gsd=10)
    marker.update_metadata(gsd_m=None)
    with pytest.raises(RasterError, match=r"records no resolution, so .*a\.tif.*--model-gsd 10"):
        marker.detect(file)
    assert_detections(marker.detect(file, model_gsd=10), np.multiply(BOXES, 10))


def test_projected_coordinates_with_a_geographic_crs_are_rejected(marker, tmp_path):
    with pytest.raises(RasterError, match=r"a\.tif are out of range for its CRS"):
        marker.detect(write_raster(tmp_path / "a.tif", RGB, UTM_TRANSFORM, "EPSG:4326"))


def test_missing_georeference_yields_pixel_coordinates(marker, tmp_path):
    cv2.imwrite(str(file := tmp_path / "a.png"), RGB[..., ::-1])
    result = marker.detect(file, tmp_path / "out.gpkg")
    assert sorted(tower.box.bounds for tower in result.towers) == sorted(BOXES)
    assert (result.crs, result.towers[0].width_m) == (None, None)
    _, fields, crs = read_layer(result.out, "towers")
    assert "Pixel coordinates" in crs
    assert (55, 60) in zip(fields["pixel_x"], fields["pixel_y"], strict=True)
    assert [t.box for t in marker.detect(RGB).towers] == [t.box for t in result.towers]

    mixed = marker.detect([file, write_raster(tmp_path / "b.tif", RGB)])
    assert_detections(mixed)
    assert "no georeference" in mixed.failures["a.png"]


def write_crop(directory, name, left, top, right, bottom, shift=0):
    transform = UTM_TRANSFORM @ Affine.translation(left + shift, top)
    return write_raster(directory / name, RGB[top:bottom, left:right], transform)


def test_overlapping_scenes_yield_no_duplicates(marker, tmp_path):
    """The first scene's edge truncates one object, and the third scene has another CRS."""
    files = [
        write_crop(tmp_path, "a.tif", 0, 0, 312, 460),
        write_crop(tmp_path, "b.tif", 100, 0, 500, 460),
    ]
    result = marker.detect(files)
    assert_detections(result)
    assert result.area_km2 == pytest.approx(0.23, rel=0.01)
    assert_detections(
        marker.detect([*files, write_reprojected(tmp_path / "c.tif", "EPSG:32632")]), tolerance_m=3
    )
    assert_detections(
        marker.detect([files[1], write_crop(tmp_path, "d.tif", 0, 0, 500, 460, 15)]), tolerance_m=15
    )


def test_object_on_the_corner_of_four_files_is_detected_once(marker, tmp_path):
    for left, right in (0, 166), (166, 500):
        for top, bottom in (0, 340), (340, 460):
            write_crop(tmp_path / f"{left}" / "in", f"{top}.tif", left, top, right, bottom)
    result = marker.detect([tmp_path / "0", tmp_path / "166"])
    assert_detections(result)
    assert "166/in/0.tif" in {tower.source for tower in result.towers}


def test_raster_across_the_antimeridian_is_georeferenced(marker, tmp_path):
    x, y = reproject_shapes(shapely.Point(180, 52), "EPSG:4326", "EPSG:32660").coords[0]
    file = write_raster(
        tmp_path / "a.tif", RGB, Affine(1, 0, x - 165, 0, -1, y + 342), "EPSG:32660"
    )
    sides = [shapely.box(179.9, 51, 180, 53), shapely.box(-180, 51, -179.9, 53)]
    aoi = write_layer(tmp_path / "area.geojson", sides, "EPSG:4326")
    result = marker.detect(file, tmp_path / "out.geojson", aoi=aoi)
    assert result.area_km2 == pytest.approx(0.23, rel=0.01)
    points = shapely.get_coordinates(read_layer(result.out)[0])
    distances_m = Geod(ellps="WGS84").inv(*points.T, [180] * 4, [52] * 4)[2]
    expected = np.hypot(*((np.add(BOXES, np.roll(BOXES, 2, 1))[:, :2] / 2) - (165, 342)).T)
    assert sorted(distances_m) == pytest.approx(sorted(expected), abs=0.5)


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_aoi_in_any_crs_restricts_the_search(marker, tmp_path, crs):
    """One object's center lies just inside the edge of the AOI, and another just outside."""
    boxes = [(140, 20, 160, 40), (141, 100, 162, 120), (400, 400, 420, 420)]
    file = write_raster(tmp_path / "a.tif", draw_markers(boxes))
    large_polygon = shapely.segmentize(boxes_to_map([(-90_000, -90_000, 150.7, 200)]), 500)
    aoi = write_layer(tmp_path / "area.gpkg", reproject_shapes(large_polygon, UTM, crs), crs)
    result = marker.detect(file, aoi=aoi)
    assert_detections(result, boxes[:1])
    assert result.area_km2 == pytest.approx(150.7 * 200 / 1e6, rel=0.003)
    assert len(marker.input_images) <= 6


def test_invalid_aoi_is_rejected(marker, tmp_path):
    file, shape = write_raster(tmp_path / "a.tif", RGB), boxes_to_map([(900, 0, 999, 99)])
    multilayer = write_layer(write_layer(tmp_path / "two.gpkg", shape, layer="a"), shape, layer="b")
    for aoi, message in [
        (write_layer(tmp_path / "far.gpkg", shape), "touches no imagery"),
        (write_layer(tmp_path / "point.gpkg", shapely.centroid(shape)), "only polygons.*got 0"),
        (write_layer(tmp_path / "no_crs.shp", shape, None), r"no_crs\.shp has no CRS"),
        (write_layer(tmp_path / "no_crs.geojson", shape, None), r"no_crs\.geojson has no CRS"),
        (multilayer, "has the layers a, b"),
        (f"{multilayer}|layername=B", "touches no imagery"),
        (file, "as a GIS layer"),
    ]:
        with pytest.raises(VectorError, match=message):
            marker.detect(file, aoi=aoi)
