"""The band orders and the choice of products in vendors' deliveries."""

import shutil

import numpy as np
import pytest
from scene_support import write_raster

from mmgdv.raster.bands import BandSelection, OrderCertainty, choose_bands
from mmgdv.raster.discovery import find_rasters
from mmgdv.raster.io import open_dataset

MAXAR = "24JUN07104719-{}-052560775010_01_P001"
PLEIADES = "PHR1B_{}_202406071047193_ORT_7038211101-1"
NEO = "PNEO3_202406071047193_{}_ORT_PWOI_000012345_1_1_F_1"
SKYSAT = "20240607_104719_ssc12_u0001_{}.tif"


def build_imd(band_ids):
    return "".join(f"BEGIN_GROUP = BAND_{name}\nEND_GROUP = BAND_{name}\n" for name in band_ids)


def build_dimap(band_ids, image_name=None):
    channels = zip(("RED", "GREEN", "BLUE", "ALPHA"), band_ids, strict=False)
    order = "".join(f"<{color}_CHANNEL>{name}</{color}_CHANNEL>" for color, name in channels)
    indices = "".join(
        f"<Raster_Index><BAND_ID>{name}</BAND_ID><BAND_INDEX>{index}</BAND_INDEX></Raster_Index>"
        for index, name in zip((3, 2, 1), band_ids, strict=False)
    )
    files = f'<Data_Files><DATA_FILE_PATH href="{image_name}"/>{indices}</Data_Files>'
    return (
        f"<Dimap_Document>{files}<Band_Display_Order>{order}</Band_Display_Order></Dimap_Document>"
    )


def select_bands(source):
    (file,) = find_rasters(source).values()
    with open_dataset(file) as dataset:
        return choose_bands(file, dataset, None)


NEO_IMAGE = f"IMG_{NEO.format('PMS-FS')}_RGB_R1C1.TIF"
MAXAR_IMAGE, MAXAR_STEM = f"{MAXAR.format('S2AS_R1C2')}.TIF", MAXAR.format("S2AS")


@pytest.mark.parametrize(
    ("name", "band_count", "metadata", "expected_bands"),
    [
        (MAXAR_IMAGE, 4, {f"{MAXAR_STEM}.IMD": build_imd("BGRN")}, (3, 2, 1)),
        (MAXAR_IMAGE, 8, {f"{MAXAR_STEM}.IMD": build_imd([*"CBGYR", "RE", "N", "N2"])}, (5, 3, 2)),
        (MAXAR_IMAGE, 3, {f"{MAXAR_STEM}.IMD": f'bandId = "RGB";\n{build_imd("BGR")}'}, (1, 2, 3)),
        (MAXAR_IMAGE, 4, {f"{MAXAR_STEM}.XML": "<BAND_B/><BAND_G/><BAND_R/><BAND_N/>"}, (3, 2, 1)),
        (
            f"IMG_{PLEIADES.format('PMS')}_R1C1.TIF",
            4,
            {f"DIM_{PLEIADES.format('PMS')}.XML": build_dimap(["B2", "B1", "B0", "B3"])},
            (1, 2, 3),
        ),
        (
            NEO_IMAGE,
            3,
            {f"DIM_{NEO.format('PMS-FS')}.XML": build_dimap("RGB", NEO_IMAGE)},
            (3, 2, 1),
        ),
        (
            f"IMG_{NEO.format('PMS')}_RGBN_R1C1.TIF",
            4,
            {f"DIM_{NEO.format('PMS')}.XML": build_dimap([*"RGB", "NIR"])},
            (1, 2, 3),
        ),
        ("20240607_104719_51_2470_3B_AnalyticMS_SR_8b_clip.tif", 8, {}, (6, 4, 2)),
        (SKYSAT.format("pansharpened"), 4, {}, (3, 2, 1)),
        (SKYSAT.format("visual"), 4, {}, (1, 2, 3)),
        ("m_3610845_ne_12_060_20180504.tif", 4, {}, (1, 2, 3)),
    ],
)
def test_band_order_comes_from_the_product(server, name, band_count, metadata, expected_bands):
    directory = server.directory / "order"
    write_raster(directory / name, np.ones((8, 8, band_count), np.uint16))
    for metadata_name, text in metadata.items():
        (directory / metadata_name).write_text(text)
    archive = shutil.make_archive(directory, "zip", directory)
    for source in directory, directory / name, archive, f"{server.url}/order/{name}", "s3://order":
        assert select_bands(source) == BandSelection(expected_bands, OrderCertainty.KNOWN), source


def test_metadata_of_another_band_count_is_ignored(tmp_path):
    write_raster(tmp_path / MAXAR_IMAGE, np.ones((8, 8, 3), np.uint16))
    (tmp_path / f"{MAXAR_STEM}.IMD").write_text(build_imd("BGRN"))
    assert select_bands(tmp_path).certainty is OrderCertainty.UNKNOWN


def test_one_product_of_each_acquisition_is_used(tmp_path, capsys):
    expected = [
        *(f"maxar/PAN/{MAXAR.format(f'P2AS_R1C{column}')}.TIF" for column in (1, 2)),
        f"maxar/MUL/{MAXAR.format('M2AS').replace('P001', 'P002')}.TIF",
        f"neo/IMG_01/{NEO_IMAGE}",
        f"phr/IMG_P/IMG_{PLEIADES.format('P')}_R1C1.JP2",
        f"planet/{SKYSAT.format('visual')}",
    ]
    redundant = [
        f"maxar/MUL/{MAXAR.format('M2AS')}.TIF",
        f"neo/IMG_01/{NEO_IMAGE.replace('RGB', 'NED')}",
        f"neo/IMG_02/IMG_{NEO.format('PAN')}_P_R1C1.TIF",
        f"phr/IMG_MS/IMG_{PLEIADES.format('MS')}_R1C1.JP2",
        f"planet/{SKYSAT.format('analytic')}",
    ]
    for path in expected + redundant:
        (file := tmp_path / "order" / path).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert set(find_rasters(tmp_path).values()) == {tmp_path / "order" / path for path in expected}
    messages = capsys.readouterr().err
    assert all(path.rpartition("/")[2] in messages for path in redundant)

    shutil.make_archive(tmp_path / "downloads" / "order", "zip", tmp_path / "order")
    locations = set(map(str, find_rasters(tmp_path / "downloads").values()))
    assert locations == {f"{tmp_path}/downloads/order.zip/{path}" for path in expected}
