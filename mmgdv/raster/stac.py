"""Selection of the imagery in STAC items: one asset for each item, and one item for each area."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import shapely
from shapely.errors import ShapelyError

from mmgdv.errors import RasterError
from mmgdv.raster.bands import find_rgb_bands
from mmgdv.raster.files import RasterAsset
from mmgdv.raster.locations import convert_to_asset, parse_location
from mmgdv.raster.read_options import MAX_GSD_RATIO
from mmgdv.raster.stac_catalog import CatalogReader, Document, Item
from mmgdv.utils.logging import logger
from mmgdv.utils.redaction import redact_urls
from mmgdv.utils.text import format_count, format_list
from mmgdv.vector.crs import LONLAT, Geometries
from mmgdv.vector.layers import Layer

_CLOUD_COVER_STEP_PERCENT = 10  # Within one step, items count as equally clear.
_MIN_WIDTH_DEGREES = 1e-6  # A narrower remainder of a footprint is a rounding error.
_GRID_DEGREES = 1e-9  # Snapping to this grid closes the slivers between adjacent remainders.
_MEDIA_TYPES = ("image/tiff", "image/vnd.stac.geotiff", "image/jp2", "application/vnd.nitf")
_SUFFIXES = (".tif", ".tiff", ".jp2", ".ntf")
_SINGLE_COLORS = (["red"], ["green"], ["blue"], ["nir"])
_EXCLUDED_ROLES = {"thumbnail", "overview", "metadata", "data-mask", "mask", "cloud", "snow-ice"}


class _Candidate(NamedTuple):
    """An item's imagery. A lower ``rank`` is preferred."""

    rank: tuple[float, ...]
    asset: RasterAsset
    footprint_lonlat: Geometries


def find_stac_assets(root: str, aoi: Layer | None, gsd_m: float | None) -> list[RasterAsset]:
    """Return the imagery at or below a STAC URL or absolute path, with the preferred items first.

    Args:
        aoi: The area to which the items are limited.
        gsd_m: The resolution that is needed. Far coarser items are used only as a last resort.
    """
    area = None if aoi is None else _build_area_tree(aoi)
    reader, name = CatalogReader(root, area), redact_urls(root)
    candidates, skipped_ids = [], []
    for item in reader.list_items():
        if not isinstance(item.document, dict) or "assets" not in item.document:
            raise RasterError(
                f"{redact_urls(item.base)} has a feature without assets, so it is not STAC. Pass "
                "an area of interest with --aoi."
            )
        try:
            footprint = _parse_footprint(item.document)
            if not _is_in_area(area, footprint) and not footprint.is_empty:
                continue
            if candidate := _build_candidate(reader, item, footprint, gsd_m):
                candidates.append(candidate)
            else:
                skipped_ids.append(f"{item.document['id']!s:.100}")
        except (AttributeError, LookupError, TypeError, ValueError, ShapelyError) as error:
            item_id = item.document.get("id")
            message = f"{item.base} has an invalid STAC item, {item_id!r:.100}: {error!r}."
            raise RasterError(redact_urls(message)) from None
    skipped = f"no GeoTIFF or JPEG 2000 asset has all three colors in {format_list(skipped_ids, 3)}"
    if not candidates:
        cause = skipped if skipped_ids else "it has no items" + (f" in {aoi.name}" if aoi else "")
        raise RasterError(f"{name} gives no imagery: {cause}.")
    if skipped_ids:
        logger.warning(f"{name}: skipped {format_count(len(skipped_ids), 'item')}: {skipped}.")
    candidates.sort(key=lambda candidate: (candidate.rank, candidate.asset.location))
    assets = _resolve_overlaps(candidates, area)
    if len(assets) < len(candidates):
        logger.info(
            f"{name}: using {len(assets):,} of {len(candidates):,} items; clearer or newer ones "
            "cover the others."
        )
    return assets


def _build_area_tree(aoi: Layer) -> shapely.STRtree:
    """Return the shapes of ``aoi`` in longitude and latitude, split at the antimeridian."""
    shapes = shapely.make_valid(aoi.reproject_shapes(LONLAT))
    wrapped = shapely.transform(shapes, lambda xy: xy - (360, 0))
    parts = np.concatenate([shapes, wrapped]) & shapely.box(-180, -90, 180, 90)
    if shapely.is_empty(parts).all():
        raise RasterError(f"The coordinates of {aoi.name} are out of range. Check its CRS.")
    return shapely.STRtree(parts[~shapely.is_empty(parts)])


def _is_in_area(area: shapely.STRtree | None, shape: Geometries) -> bool:
    return not shape.is_empty if area is None else bool(len(area.query(shape, "intersects")))


def _parse_footprint(item: Document) -> Geometries:
    geometry = item.get("geometry")
    footprint = shapely.geometry.shape(geometry) if geometry else shapely.Polygon()
    return shapely.make_valid(shapely.force_2d(footprint))


def _build_candidate(
    reader: CatalogReader, item: Item, footprint: Geometries, gsd_m: float | None
) -> _Candidate | None:
    if not (asset := _choose_asset(item.document["assets"])):
        return None
    properties = item.document["properties"] | asset
    href = reader.resolve_href(asset["href"], item.base)
    time = datetime.fromisoformat(properties.get("datetime") or properties["end_datetime"])
    time = time.replace(tzinfo=time.tzinfo or UTC)
    cloud_percent = float(properties.get("eo:cloud_cover") or 0)
    coarseness = max(float(properties.get("gsd") or 0), MAX_GSD_RATIO * gsd_m) if gsd_m else 0
    rank = coarseness, cloud_percent // _CLOUD_COVER_STEP_PERCENT, -time.timestamp(), cloud_percent
    raster = replace(
        convert_to_asset(parse_location(href, reader.is_root_origin(href))),
        bands=find_rgb_bands(_get_band_colors(asset)) or (),
        acquisition_id=f"{item.document.get('collection')} {properties.get('platform')} {time:%F}",
    )
    return _Candidate(rank, raster, footprint)


def _choose_asset(assets: dict[str, Document]) -> Document | None:
    """Return the visual asset, else the first with all three colors, else the only image."""
    images = {key: asset for key, asset in assets.items() if _is_image(asset)}
    visual = [asset for key, asset in images.items() if "visual" in (key, *asset.get("roles", ()))]
    colored = [asset for asset in images.values() if find_rgb_bands(_get_band_colors(asset))]
    only = [asset for asset in images.values() if _get_band_colors(asset) not in _SINGLE_COLORS]
    return next(iter(visual + colored + (only if len(images) == 1 else [])), None)


def _is_image(asset: Document) -> bool:
    suffix = PurePosixPath(urlsplit(asset["href"]).path).suffix.lower()
    roles = set(asset.get("roles", ()))
    is_raster = (asset.get("type") or "").startswith(_MEDIA_TYPES) or suffix in _SUFFIXES
    return is_raster and ("visual" in roles or not roles & _EXCLUDED_ROLES)


def _get_band_colors(asset: Document) -> list[str]:
    """Return the common name of each band, from STAC 1.1's ``bands`` or 1.0's ``eo:bands``."""
    bands = asset.get("bands") or asset.get("eo:bands") or ()
    names = (
        band.get("eo:common_name") or band.get("common_name") or band.get("name") for band in bands
    )
    return [str(name).lower() for name in names]


def _resolve_overlaps(
    candidates: list[_Candidate], area: shapely.STRtree | None
) -> list[RasterAsset]:
    """Drop each candidate that earlier ones cover, and set the superseded area of the others.

    A superseded area is excluded from a whole mosaic, so it consists only of the remainders in
    which other acquisitions are the best choice, and not of their whole footprints.
    """
    footprints = np.array([candidate.footprint_lonlat for candidate in candidates], object)
    remainders = footprints.copy()
    tree, assets_by_index = shapely.STRtree(footprints), dict[int, RasterAsset]()
    for index, (_, asset, footprint) in enumerate(candidates):
        preferred = sorted(assets_by_index.keys() & tree.query(footprint, "intersects").tolist())
        if preferred:
            remainders[index] -= shapely.union_all(footprints[preferred])
            if not _is_in_area(area, remainders[index].buffer(-_MIN_WIDTH_DEGREES)):
                continue
        # Within one acquisition, overlapping files form a mosaic.
        others = [i for i in preferred if assets_by_index[i].acquisition_id != asset.acquisition_id]
        superseded_area = shapely.union_all(remainders[others], grid_size=_GRID_DEGREES) or None
        assets_by_index[index] = replace(asset, superseded_area_lonlat=superseded_area)
    return list(assets_by_index.values())
