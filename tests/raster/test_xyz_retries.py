"""A truncated tile never leaves wrong pixels in a window."""

import cv2
import numpy as np
import pytest

from mmgdv.raster.acquisitions import read_acquisition
from mmgdv.raster.dataset_pool import DatasetPool
from mmgdv.raster.discovery import find_rasters
from mmgdv.raster.mosaic_reader import MosaicReader
from mmgdv.raster.rescale import Decoding

NOISE = np.random.default_rng(0).integers(1, 250, (256, 256, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("column", ["0", "1"])
def test_truncated_tile_is_fetched_again_or_reported(server, suffix, column):
    cv2.imwrite(tile := server.directory / f"tile{suffix}", NOISE)
    template = f"{server.url}/{tile.name}?z={{z}}&x={{x}}&y={{y}}#17,0,0,2,1,256"
    mosaic = read_acquisition("a", *find_rasters(template).values(), None).mosaic

    def read_tiles(drop_count):
        actions = ["drop"] * drop_count
        server.intercept = lambda request: (
            actions.pop() if actions and request.query["x"] == column else None
        )
        reader = MosaicReader(mosaic, Decoding((1, 2, 3)), DatasetPool())
        return reader.read((0, 0, 512, 256), (1, 1))

    image, failures = read_tiles(1)
    assert not failures
    assert np.array_equal(image.rgb, read_tiles(0)[0].rgb)
    assert "incomplete" in str(read_tiles(99)[1][0].error)
