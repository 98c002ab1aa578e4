"""Decoding of raster formats, bit depths, bands and nodata."""

import cv2
import numpy as np
import pytest
from rasterio.enums import ColorInterp
from scene_support import (
    BAND_PERCENTILES,
    BOXES,
    NORTH,
    WEST,
    WHITE,
    assert_detections,
    draw_markers,
    read_layer,
    write_raster,
    write_vrt,
)

from mmgdv.errors import RasterError
from mmgdv.raster.mosaic_reader import MosaicReader
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.warped_reader import open_warped_reader

RGB = draw_markers()
NIR = np.random.default_rng(1).integers(0, 256, RGB.shape[:2], np.uint8)
NIR[40:80, 30:80] = 0  # This covers a marker, so reading the band as alpha would hide it.


def read_rgb(file, **options):
    with open_warped_reader(
        file, ReadOptions(1.0, band_percentiles=BAND_PERCENTILES, **options)
    ) as reader:
        return reader.read_window(0, 0, 512).rgb[:460, :500].astype(int)


def make_color_tagger(*names):
    def set_color_tags(raster):
        raster.colorinterp = [ColorInterp[name] for name in names]

    return set_color_tags


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.tif", {}),
        ("striped.TIF", dict(driver="GTiff", compress="lzw", blockysize=1)),
        ("bands.tif", dict(interleave="band", tiled=True, compress="deflate")),
        ("cog.tif", dict(driver="COG")),
        ("a.jp2", dict(driver="JP2OpenJPEG", quality=100, reversible=True)),
        ("a.png", {}),
    ],
)
def test_lossless_format_is_decoded_exactly(marker, tmp_path, name, options):
    file = write_raster(tmp_path / "in" / name, RGB, **options)
    assert (read_rgb(file) == RGB).all()
    assert_detections(marker.detect(file.parent))


def test_crs_option_georeferences_a_jpeg_with_a_world_file(marker, tmp_path):
    cv2.imwrite(str(file := tmp_path / "a.jpg"), RGB[..., ::-1])
    file.with_suffix(".jgw").write_text(f"1\n0\n0\n-1\n{WEST + 0.5}\n{NORTH - 0.5}\n")
    assert marker.detect(file).crs is None
    assert_detections(marker.detect(file, crs="32633"), tolerance_m=1)


@pytest.mark.parametrize(
    "pixels",
    [
        (RGB * (2047 / 255)).round().astype(np.uint16),
        RGB * np.uint16(257),
        RGB / np.float32(255),
        RGB.astype(float),
        (RGB * (10_000 / 255)).astype(np.int32),
    ],
)
def test_standard_value_range_is_scaled_to_the_8_bit_original(marker, tmp_path, pixels):
    file = write_raster(tmp_path / "a.tif", pixels)
    assert abs(read_rgb(file) - RGB).max() <= 1
    assert_detections(marker.detect(file))


@pytest.mark.parametrize("pixels", [RGB + np.uint16(300), RGB / np.float32(900) - 0.1])
def test_narrow_range_is_stretched_to_the_training_percentiles(tmp_path, pixels):
    stretched = read_rgb(write_raster(tmp_path / "a.tif", pixels))
    assert np.percentile(stretched, (5, 95)) == pytest.approx((77, 143), abs=3)
    assert np.corrcoef(stretched.ravel(), RGB.ravel())[0, 1] > 0.99


def test_color_balance_ignores_cloud_and_untagged_fill(marker, tmp_path):
    raw = (RGB * (1, 1.6, 1) + (80, 260, 240)).astype(np.int16)
    raw[180:260], raw[:, 470:] = 8000, -9999
    file = write_raster(tmp_path / "a.tif", raw)
    assert abs(read_rgb(file) - RGB)[:170, :460].mean() < 4
    assert {tower.name for tower in marker.detect(file).towers[-2:]} == {"tower"}


def test_arbitrary_scale_factor_is_inverted(tmp_path):
    assert abs(read_rgb(write_raster(tmp_path / "a.tif", RGB / np.float32(900))) - RGB).max() <= 4


def test_all_windows_use_the_same_scaling(marker, tmp_path):
    pixels = np.full((300, 1500, 3), 300, np.uint16)
    pixels[:, 750:] = 420
    marker.detect(write_raster(tmp_path / "a.tif", pixels))
    dark, bright = sorted(set(np.unique(marker.input_images).tolist()) - {114})
    assert bright - dark > 40


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        (
            RGB[..., ::-1],
            dict(on_write=make_color_tagger("blue", "green", "red"), photometric="minisblack"),
        ),
        (np.dstack([RGB, NIR]), {}),  # GDAL tags the fourth as alpha.
        (np.dstack([RGB, NIR]), dict(photometric="minisblack")),
        (np.dstack([RGB, np.full_like(NIR, 255)]), {}),
        (
            np.dstack([NIR, RGB[..., ::-1], NIR]),
            dict(
                on_write=lambda r: setattr(
                    r, "descriptions", ("Coastal blue", "B", "GREEN", "b4 (Red)", "Red edge")
                )
            ),
        ),
    ],
)
def test_rgb_bands_are_selected_from_metadata(marker, tmp_path, bands, options):
    file = write_raster(tmp_path / "a.tif", bands, **options)
    assert (read_rgb(file) == RGB).all()
    assert_detections(marker.detect(file))


def test_five_unnamed_bands_require_the_bands_option(marker, tmp_path):
    file = write_raster(tmp_path / "eight.tif", np.dstack([NIR, RGB[..., ::-1], NIR]))
    with pytest.raises(RasterError, match=r"eight\.tif does not specify which.*--bands"):
        marker.detect(file)
    with pytest.raises(RasterError, match="has bands 1 to 5; got --bands 6,3,2"):
        marker.detect(file, bands=(6, 3, 2))
    assert_detections(marker.detect(file, bands=(4, 3, 2)))


def test_grayscale_and_palette_rasters_are_decoded(marker, tmp_path):
    gray = draw_markers(color=WHITE)
    assert (read_rgb(write_raster(tmp_path / "gray.tif", gray[..., 0])) == gray).all()
    colors, indices = np.unique(RGB.reshape(-1, 3), axis=0, return_inverse=True)
    palette = {index: (*color, 255) for index, color in enumerate(colors.tolist())}
    indexed = indices.reshape(RGB.shape[:2]).astype(np.uint8)
    file = write_raster(
        tmp_path / "i.tif", indexed, on_write=lambda r: r.write_colormap(1, palette)
    )
    assert (read_rgb(file) == RGB).all()
    assert_detections(marker.detect(file))


ROWS, COLUMNS = np.indices(RGB.shape[:2])
IS_VALID = ROWS + COLUMNS > 200  # excludes the first marker


def add_border(pixels, value):
    return np.where(IS_VALID[..., None], pixels, np.array(value, pixels.dtype))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (add_border(RGB, 255), dict(nodata=255)),
        (add_border(RGB * np.uint16(8), 65_535), dict(nodata=65_535)),
        (add_border(RGB * np.uint16(8), 0), {}),
        (add_border(RGB, 255), {}),
        (add_border(RGB, 254), dict(nodata=0)),
        (add_border(RGB, (255, 0, 255)), {}),
        (add_border(RGB * np.uint16(8), 2047), {}),
        (add_border(RGB / np.float32(255), 1), {}),
        (add_border(RGB / np.float32(255), np.nan), {}),
        (add_border(RGB / np.float32(255), -9999), dict(nodata=-9999)),
        (add_border(RGB / 255, -1.7e308), dict(nodata=-1.7e308)),
        (np.dstack([RGB, IS_VALID * np.uint8(255)]), {}),
        (RGB, dict(on_write=lambda raster: raster.write_mask(IS_VALID))),
    ],
)
def test_nodata_border_yields_no_detections_and_preserves_scaling(
    marker, tmp_path, pixels, options
):
    file = write_raster(tmp_path / "a.tif", pixels, **options)
    assert abs(read_rgb(file) - RGB)[ROWS + COLUMNS > 204].max() <= 1
    result = marker.detect(file)
    assert_detections(result, BOXES[1:])
    assert result.area_km2 == pytest.approx(IS_VALID.sum() / 0.9996**2 / 1e6, rel=0.02)


def test_small_region_of_the_nodata_value_is_valid(marker, tmp_path):
    rgb = RGB.copy()
    rgb[56:64, 51:59] = 0
    assert_detections(marker.detect(write_raster(tmp_path / "a.tif", rgb, nodata=0)))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_all_nodata_raster_is_not_searched(marker, tmp_path, dtype):
    file = write_raster(tmp_path / "a.tif", np.zeros((200, 200, 3), dtype), nodata=0)
    result = marker.detect(file, tmp_path / "out.gpkg")
    assert (result.towers, result.area_km2, marker.input_images) == ([], 0, [])


def test_only_the_sources_of_a_sparse_mosaic_are_read(marker, tmp_path, monkeypatch):
    source = write_raster(tmp_path / "a.tif", RGB * np.uint16(8))
    mosaic = write_vrt(
        tmp_path / "a.vrt", 100_000, {source: (70_000, 90_000, 500, 460)}, data_type="UInt16"
    )
    calls, read = [], MosaicReader.read
    monkeypatch.setattr(MosaicReader, "read", lambda *args: calls.append(args) or read(*args))
    assert_detections(marker.detect(mosaic), np.add(BOXES, (70_000, 90_000) * 2))
    assert 0 < len(calls) <= 9


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.jp2"])
def test_truncated_file_is_rejected(marker, tmp_path, name):
    file = write_raster(tmp_path / name, RGB)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(RasterError, match=f"Cannot read .*{name}"):
        marker.detect(file)


def test_vrt_with_a_missing_source_or_excessive_size_is_rejected(marker, tmp_path):
    sources = {tmp_path / "missing.tif": (0, 0, 99, 99)}
    with pytest.raises(RasterError, match=r"a\.vrt.*missing\.tif"):
        marker.detect(write_vrt(tmp_path / "a.vrt", 200, sources))
    with pytest.raises(RasterError, match=r"b\.vrt .* over the limit of 4,000,000,000,000"):
        marker.detect(write_vrt(tmp_path / "b.vrt", 2_100_000, {}))


def test_vrt_python_pixel_function_is_not_executed(marker, tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    code = f"def f(*a, **k): open({str(tmp_path / 'ran')!r}, 'w')"
    (file := tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="99" rasterYSize="99"><VRTRasterBand dataType="Byte" band="1" '
        'subClass="VRTDerivedRasterBand"><PixelFunctionType>f</PixelFunctionType>'
        "<PixelFunctionLanguage>Python</PixelFunctionLanguage>"
        f"<PixelFunctionCode>{code}</PixelFunctionCode></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(RasterError, match=r"a\.vrt"):
        marker.detect(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "error_pattern"),
    [
        *(
            (name, None)
            for name in ("ortho_alpha.tif", "ortho_mask.tif", "pan1.tif", "rotated.tif")
        ),
        ("RGB.byte.tif", "pixels of 300 m, too coarse"),
        ("cog_dateline.tif", "pixels of 100 m, too coarse"),
        ("rgbn_suba.tif", "pixels of 5 m, too coarse"),
        ("corrupt.tif", "Cannot read"),
    ],
)
def test_real_raster_is_searched_or_rejected(marker, real_data, tmp_path, name, error_pattern):
    file, out = real_data / "rasters" / name, tmp_path / "out.gpkg"
    if error_pattern:
        with pytest.raises(RasterError, match=error_pattern):
            marker.detect(file, out)
        assert list(tmp_path.iterdir()) == [marker.file]
        marker.update_metadata(gsd_m=200 if name != "rgbn_suba.tif" else 5)
    if name != "corrupt.tif":
        marker.detect(file, out)
        assert read_layer(out, "footprint")[1]["source"] == [name]
