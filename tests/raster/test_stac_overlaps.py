"""Every point of overlapping STAC items is searched in exactly one acquisition."""

import json

import numpy as np
import shapely
from hypothesis import example, given
from hypothesis import strategies as st
from remote_support import build_stac_item

from mmgdv.raster.discovery import find_rasters
from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer

# The west edge, the width, the day and the cloud cover in tens of percent
ITEM = st.tuples(st.integers(0, 4), st.integers(1, 3), st.integers(1, 3), st.integers(0, 4))


def test_each_point_is_searched_in_its_best_acquisition(tmp_path):
    @given(st.lists(ITEM, min_size=1, max_size=6))
    @example([(0, 2, 1, 0), (2, 2, 1, 4), (1, 2, 2, 2)])  # Day 2 ranks between the items of day 1.
    def check_items(rows):
        items = [
            build_stac_item(
                f"{index}",
                f"{index}.tif",
                (west, 0, west + width, 1),
                f"2024-01-0{day}",
                **{"eo:cloud_cover": 10 * cloud},
            )
            for index, (west, width, day, cloud) in enumerate(rows)
        ]
        (file := tmp_path / "items.json").write_text(
            json.dumps(dict(type="FeatureCollection", features=items))
        )
        files = {rows[int(name[0])]: file for name, file in find_rasters(file).items()}
        for x in np.arange(0.5, 7):
            covering = [row for row in rows if row[0] < x < row[0] + row[1]]
            # Any file's superseded area is excluded from the whole mosaic of its day.
            excluded_days = {
                row[2]
                for row, file in files.items()
                if shapely.contains_xy(file.superseded_area_lonlat, x, 0.5)
            }
            searched_days = {row[2] for row in covering if row in files} - excluded_days
            best_rows = sorted(covering, key=lambda row: (row[3], -row[2]))[:1]
            assert searched_days == {row[2] for row in best_rows}

    check_items()


def test_collection_is_searched_if_any_of_its_boxes_touches_the_area(tmp_path):
    (tmp_path / "item.json").write_text(json.dumps(build_stac_item("a", "a.tif", (0, 0, 1, 1))))
    collection = dict(
        type="Collection",
        extent=dict(spatial=dict(bbox=[[50, 50, 51, 51], [0, 0, -5, 1, 1, 5]])),
        links=[dict(rel="item", href="item.json")],
    )
    (file := tmp_path / "collection.json").write_text(json.dumps(collection))
    aoi = Layer("aoi", shapely.points([(0.5, 0.5)]), {}, LONLAT)
    assert list(find_rasters(file, aoi)) == ["a.tif"]
