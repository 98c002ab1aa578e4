"""``--aoi`` with ``--buffer``: the corridor's width, and the work and bytes that it costs."""

from collections import Counter

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from remote_support import serve_directory
from scene_support import (
    NORTH,
    UTM,
    WEST,
    assert_detections,
    draw_markers,
    read_layer,
    reproject_shapes,
    write_layer,
    write_raster,
    write_vrt,
)

from mmgdv.cli import main
from mmgdv.errors import ConfigError, VectorError
from mmgdv.raster.acquisitions import read_acquisition
from mmgdv.raster.areas import compute_search_area, crop_to_aoi
from mmgdv.raster.corridors import buffer_layer
from mmgdv.raster.extent import plan_aoi_patches
from mmgdv.raster.model_grid import plan_model_grid
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.windows import split_area
from mmgdv.vector.layers import Layer

LONLAT, MERCATOR, EARTH = "EPSG:4326", "EPSG:3857", Geod(ellps="WGS84")
MERCATOR_LIMIT = 20_037_508


def pixels_to_map(shape):
    return shapely.transform(shape, lambda xy: xy * (1, -1) + (WEST, NORTH))


def write_world_vrt(file, sources):
    """Write a Web Mercator raster of the world in pixels of 2 units, which is 1 m at 60°."""
    transform = Affine(2, 0, -MERCATOR_LIMIT, 0, -2, MERCATOR_LIMIT)
    text = write_vrt(file, MERCATOR_LIMIT, sources, transform).read_text()
    file.write_text(text.replace(UTM, MERCATOR))
    return file


@given(longitude=st.floats(-180, 180), latitude=st.floats(-75, 75), azimuth=st.floats(0, 360))
def test_corridor_has_its_width_on_the_ground_anywhere(longitude, latitude, azimuth):
    for start_longitude in longitude, 179.9:
        distances_m = np.linspace(0, 200_000, 101)
        start = np.broadcast_arrays(start_longitude, latitude, azimuth, distances_m)
        *lonlat, back_azimuths = EARTH.fwd(*start)
        line = Layer("line", np.array([shapely.linestrings(*lonlat)]), {}, LONLAT)
        tree = shapely.STRtree(buffer_layer(line, 100).shapes)
        for offset_m, expected_count in (99, 101), (-99, 101), (101, 0), (-101, 0):
            x, y, _ = EARTH.fwd(*lonlat, back_azimuths + 90, np.full(101, offset_m))
            assert len(set(tree.query(shapely.points(x, y), "within")[0])) == expected_count


@pytest.mark.parametrize("crs", [UTM, LONLAT])
def test_buffer_selects_towers_near_lines_and_points(marker, tmp_path, crs):
    """The centers are 48 m and 52 m from the line, and then from the point."""
    centers = [(100, 148), (200, 152), (448, 350), (400, 402)]
    boxes = [(x - 12, y - 12, x + 12, y + 12) for x, y in centers]
    scene = write_raster(tmp_path / "a.tif", draw_markers(boxes))
    shapes = pixels_to_map(shapely.from_wkt(["LINESTRING (-900 100, 900 100)", "POINT (400 350)"]))
    aoi = write_layer(tmp_path / "aoi.gpkg", reproject_shapes(shapes, UTM, crs), crs)
    result = marker.detect(scene, aoi=aoi, buffer=50)
    assert_detections(result, boxes[::2])
    assert result.area_km2 == pytest.approx((500 * 100 + np.pi * 50**2) / 1e6, rel=0.003)


def test_invalid_buffer_is_rejected(marker, tmp_path):
    scene = write_raster(tmp_path / "a.tif", draw_markers())
    line = [pixels_to_map(shapely.LineString([(0, 0), (99, 99)]))]
    aoi = write_layer(tmp_path / "aoi.gpkg", line)
    for inputs, options, message in [
        (scene, dict(aoi=aoi), "only polygons.*--buffer 100"),
        (scene, dict(buffer=100), "--buffer requires --aoi"),
        (scene, dict(aoi=aoi, buffer=0), r"must be in \(0, 100,000\] metres; got 0"),
        (scene, dict(aoi=aoi, buffer=float("nan")), "got nan"),
        (scene, dict(aoi=write_layer(tmp_path / "a.shp", line, None), buffer=9), "has no CRS"),
        (draw_markers(), dict(aoi=aoi, buffer=9), "needs georeferenced imagery"),
    ]:
        with pytest.raises((ConfigError, VectorError), match=message):
            marker.detect(inputs, **options)


def test_blocks_are_those_that_overlap_the_area(tmp_path):
    file = write_vrt(tmp_path / "a.vrt", 3000, {})
    grid = plan_model_grid(read_acquisition("a", file, None), ReadOptions(1))
    corners = np.argwhere(np.ones((16, 16)))[:, ::-1] * 192
    squares = shapely.box(*corners.T, *(corners + 256).T)

    @given(seed=st.integers(0, 999), distance=st.floats(1, 900))
    def check_line(seed, distance):
        area = shapely.LineString(np.random.default_rng(seed).uniform(0, 3000, (3, 2)))
        area = area.buffer(distance)
        blocks, areas = split_area(grid, area, (256, 256), 50), shapely.area(squares & area)
        assert [list(window[:2]) for window in blocks] == corners[areas > 0].tolist()
        actual = [256**2 if part is None else part.area for part in blocks.values()]
        assert actual == pytest.approx(areas[areas > 0], abs=1)

    check_line()


@pytest.mark.parametrize(
    "axis",
    [
        shapely.LineString([(0, 0), (0, 5e6), (5e6, 5e6)]),
        shapely.multipoints(np.arange(4000).reshape(-1, 2) * 2500),
    ],
)
def test_pixel_sample_reaches_all_parts_of_a_narrow_area(axis):
    """A grid with few enough patches would have none in the area."""
    centers = plan_aoi_patches(axis.buffer(300), 512) + 32
    assert 256 <= len(centers) <= 512
    assert shapely.dwithin(axis, shapely.points(centers), 302).all()
    assert np.ptp(centers, axis=0) == pytest.approx(np.ptp(np.reshape(axis.bounds, (2, 2)), 0), 0.1)


def test_plan_of_a_long_corridor_follows_its_area(tmp_path):
    """The meridian is 1,114 km long, and the raster has 4e14 pixels."""
    line = Layer("line", np.array([shapely.LineString([(20, 55), (20, 65)])]), {}, LONLAT)
    aoi, file = buffer_layer(line, 100), write_world_vrt(tmp_path / "a.vrt", {})
    grid = plan_model_grid(crop_to_aoi(read_acquisition("a", file, None), aoi), ReadOptions(1))
    area = compute_search_area(grid, aoi)
    assert area.area == pytest.approx(1_114_100 * 200, rel=0.002)
    assert (
        1_114_100 / 1152 <= len(split_area(grid, area, (1280, 1280), 118)) <= 2 * 1_114_100 / 1152
    )


def test_corridor_across_a_raster_of_the_world(marker, tmp_path):
    """The sources are 1,100 km apart, where a pixel is 1.15 m and 0.85 m on the ground."""
    lonlat = shapely.points([(20, 55), (24, 65)])
    corners = shapely.get_coordinates(reproject_shapes(lonlat, LONLAT, MERCATOR)) * (1, -1)
    corners, rgb = (corners + MERCATOR_LIMIT) // 2 - 150, draw_markers([(135, 135, 165, 165)])
    sources = {
        write_raster(tmp_path / f"{index}.tif", rgb): (*corner, 300, 300)
        for index, corner in enumerate(corners.astype(int))
    }
    line = write_layer(tmp_path / "line.gpkg", [shapely.LineString(lonlat)], LONLAT)
    result = marker.detect(write_world_vrt(tmp_path / "a.vrt", sources), aoi=line, buffer=40)
    points = reproject_shapes(shapely.points([t.point for t in result.towers]), MERCATOR, LONLAT)
    assert shapely.distance(points, lonlat).max() < 4e-5
    assert [t.width_m for t in result.towers] == pytest.approx([34.5, 25.4], abs=2)


def test_remote_corridor_fetches_its_tiles_once_and_retries_failures(
    marker, tmp_path, monkeypatch, capsys
):
    boxes = [(x, x, x + 24, x + 24) for x in range(100, 2500, 300)]
    rgb = draw_markers(boxes, (2560, 2560))
    file = write_raster(
        tmp_path / "www" / "a.tif",
        rgb,
        driver="COG",
        blocksize=256,
        compress="none",
        interleave="pixel",
    )
    with rasterio.open(file) as raster:
        offsets = {  # the middle of each tile, because GDAL rounds requests up to 16 kB
            (x, y): int(raster.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", 1)) + 100_000
            for y, x in np.ndindex(10, 10)
        }

    def list_tiles(request):
        first, last = request.byte_range or (0, 0)
        return [tile for tile, offset in offsets.items() if first <= offset <= last]

    line = [pixels_to_map(shapely.LineString([(0, 0), (2560, 2560)]))]
    aoi, out = write_layer(tmp_path / "line.gpkg", line), tmp_path / "out" / "a.gpkg"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    marker.update_metadata(band_order_invariant=True)
    with serve_directory(file.parent) as server:
        command = ["detect", marker.file, "--out", out, "--overwrite", "--aoi", aoi, "--buffer", 30]
        command = list(map(str, command))
        server.intercept = lambda request: 404 if (9, 9) in list_tiles(request) else None
        assert main([*command, f"{server.url}/a.tif?signature=first-secret"]) == 1
        fetched_tiles = list(filter(None, map(list_tiles, server.requests)))
        # GDAL extends a request that follows the previous one, so only its start is compared.
        assert all(abs(x - y) <= 1 for (x, y), *_ in fetched_tiles)
        counts = Counter(tile for tiles in fetched_tiles for tile in tiles)
        assert {count for (x, y), count in counts.items() if y < 8 and abs(x - y) <= 1} == {1}
        assert "of a.tif is not covered" in (messages := capsys.readouterr().err)
        contents = [path.read_bytes() for path in out.parent.rglob("*") if path.is_file()]
        assert len(contents) > 3
        assert b"secret" not in b"".join([*contents, messages.encode()])

        server.intercept = lambda request: None
        server.requests.clear()
        assert main([*command, f"{server.url}/a.tif?signature=second-secret"]) == 0
        assert min(y for request in server.requests for _, y in list_tiles(request)) >= 7
    assert len(read_layer(out, "towers")[0]) == len(boxes)


def test_high_bit_depth_is_scaled_from_the_corridor(marker, tmp_path):
    boxes = [(x, 288, x + 24, 312) for x in range(100, 500, 150)]
    scene = write_raster(tmp_path / "a.tif", draw_markers(boxes) * np.uint16(8))
    points = pixels_to_map(shapely.centroid(shapely.box(*np.transpose(boxes))))
    result = marker.detect(scene, aoi=write_layer(tmp_path / "a.gpkg", points), buffer=9)
    assert_detections(result, boxes)
