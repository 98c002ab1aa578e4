"""Synthetic rasters with markers at known coordinates, and a mock model that detects them."""

import json
import warnings
from dataclasses import replace

import cv2
import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from pyproj import Transformer

import mmgdv
from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.deploy.backends.loader import SceneModel

UTM, WEST, NORTH = "EPSG:32633", 500_000, 5_300_000
UTM_TRANSFORM = Affine(1, 0, WEST, 0, -1, NORTH)
RED, WHITE = (215, 40, 40), (250, 250, 250)
BAND_PERCENTILES = [[77] * 3, [110] * 3, [143] * 3]
BOXES = [(40, 50, 70, 70), (300, 120, 320, 156), (150, 330, 180, 354), (420, 400, 444, 424)]


class MarkerDetector:
    """A mock detector: red markers are towers, white ones poles, and the score is width / 30."""

    name, thread_count = "the marker detector", 2

    def __init__(self, file):
        self.file, self.input_images, self.screener = file, [], None
        file.write_bytes(b"markers")
        self.metadata = InferenceMetadata(
            "markers", ["tower", "pole"], 1.0, 1.0, 128, 40, BAND_PERCENTILES, 0.5
        )

    def build_model(self):
        return SceneModel(self.metadata, self, self.screener)

    def update_metadata(self, **changes):
        self.metadata = replace(self.metadata, **changes)

    def detect(self, inputs, out=None, **options):
        return mmgdv.detect(self.file, inputs, out, **options)

    def __call__(self, images, min_score):
        self.input_images += images
        return [self.find_markers(image) for image in images]

    def find_markers(self, rgb):
        """Return (N, 6) rows of (x1, y1, x2, y2, score, label)."""
        red, green, blue = np.moveaxis(rgb.astype(int), 2, 0)
        rows = []
        for label, mask in enumerate(((red - green > 90) & (red - blue > 90), rgb.min(2) > 185)):
            for x, y, w, h, _ in cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]:
                rows.append((x, y, x + w, y + h, min(0.99, w / 30), label))
        return np.reshape(rows, (-1, 6)).astype(float)


def draw_markers(boxes=BOXES, size=(500, 460), color=RED):
    """Return RGB with a textured background of about 70 to 150, and a marker on each box."""
    coarse = np.random.default_rng(0).integers(60, 161, (size[1] // 8 + 1, size[0] // 8 + 1))
    rgb = cv2.resize(coarse.astype(np.uint8), size)[..., None].repeat(3, 2)
    for x1, y1, x2, y2 in boxes:
        rgb[y1:y2, x1:x2] = color
    return rgb


def generate_farmland(size=(384, 384), seed=0):
    """Return 8-bit RGB with fields of vegetation and soil, and a few gray roofs."""
    rng = np.random.default_rng(seed)
    soil_fraction, brightness = (
        cv2.resize(rng.uniform(*limits, (side, side)), size)[..., None]
        for limits, side in (((0, 1), 9), ((0.85, 1.15), 48))
    )
    rgb = brightness * (soil_fraction * (150, 130, 85) + (1 - soil_fraction) * (45, 85, 55))
    for x, y in rng.integers(0, np.subtract(size, 8), (size[0] * size[1] // 4000, 2)):
        rgb[y : y + 8, x : x + 8] = 150
    return rgb.astype(np.uint8)


def write_tiles(directory, pixels, side_px):
    """Write ``pixels`` at `UTM_TRANSFORM` as a grid of files."""
    for top in range(0, pixels.shape[0], side_px):
        for left in range(0, pixels.shape[1], side_px):
            tile = pixels[top : top + side_px, left : left + side_px]
            write_raster(
                directory / f"{top}_{left}.tif", tile, UTM_TRANSFORM @ Affine.translation(left, top)
            )
    return directory


def write_raster(file, pixels, transform=UTM_TRANSFORM, crs=UTM, on_write=None, **options):
    """Write (height, width[, bands]) ``pixels``, then call ``on_write`` with the open dataset."""
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    count, height, width = bands.shape
    shape = dict(count=count, height=height, width=width, dtype=bands.dtype)
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(file, "w", transform=transform, crs=crs, **shape, **options) as raster,
    ):
        raster.write(bands)
        if on_write:
            on_write(raster)
    return file


def write_vrt(file, side, sources, transform=UTM_TRANSFORM, data_type="Byte"):
    """Write a square mosaic. ``sources`` maps each file to its (left, top, width, height)."""
    bands = "".join(
        f'<VRTRasterBand dataType="{data_type}" band="{band}">'
        + "".join(
            f"<SimpleSource><SourceFilename>{source}</SourceFilename><SourceBand>{band}</SourceBand>"
            f'<SrcRect xOff="0" yOff="0" xSize="{w}" ySize="{h}"/>'
            f'<DstRect xOff="{x}" yOff="{y}" xSize="{w}" ySize="{h}"/></SimpleSource>'
            for source, (x, y, w, h) in sources.items()
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    georeference = f"<SRS>{UTM}</SRS><GeoTransform>{str(transform.to_gdal())[1:-1]}</GeoTransform>"
    size = f'rasterXSize="{side}" rasterYSize="{side}"'
    file.write_text(f"<VRTDataset {size}>{georeference}{bands}</VRTDataset>")
    return file


def reproject_shapes(shapes, source, target):
    transform = Transformer.from_crs(source, target, always_xy=True).transform
    return shapely.transform(shapes, transform, interleaved=False)


def boxes_to_map(boxes, crs=UTM):
    """Convert boxes from raster pixels at `UTM_TRANSFORM` to polygons in ``crs``."""
    shapes = [shapely.box(WEST + x1, NORTH - y2, WEST + x2, NORTH - y1) for x1, y1, x2, y2 in boxes]
    return reproject_shapes(np.array(shapes, object), UTM, crs)


def write_layer(file, shapes, crs=UTM, layer=None, **fields):
    columns = [
        np.array(values, object if isinstance(values[0], str) else None)
        for values in fields.values()
    ]
    with warnings.catch_warnings(action="ignore"):
        pyogrio.raw.write(
            file,
            shapely.to_wkb(shapes),
            columns,
            list(fields),
            crs=crs,
            layer=layer,
            geometry_type="Unknown",
        )
    return file


def read_layer(file, layer=None):
    """Return the geometries, the fields as lists, and the CRS."""
    meta, _, wkb, columns = pyogrio.raw.read(file, layer)
    return (
        shapely.from_wkb(wkb),
        dict(zip(meta["fields"], map(list, columns), strict=True)),
        meta["crs"],
    )


def assert_detections(result, boxes=BOXES, tolerance_m=0.01):
    """Assert that ``result`` has exactly ``boxes``, given in raster pixels at `UTM_TRANSFORM`."""
    shapes = reproject_shapes(
        np.array([tower.box for tower in result.towers], object), result.crs, UTM
    )
    actual = [
        (x1 - WEST, NORTH - y2, x2 - WEST, NORTH - y1) for x1, y1, x2, y2 in shapely.bounds(shapes)
    ]
    assert len(actual) == len(boxes), json.dumps(np.round(actual, 1).tolist())
    for box in boxes:
        assert abs(np.subtract(actual, box)).max(1).min() <= tolerance_m, (box, actual)
