"""XYZ tile services, as rasters that GDAL's WMS driver reads."""

import html
import math
import re
from typing import NamedTuple

import numpy as np
import shapely

from mmgdv.errors import RasterError
from mmgdv.raster.files import RasterAsset
from mmgdv.raster.io import call_gdal, open_dataset
from mmgdv.raster.locations import get_origin, is_http_url
from mmgdv.raster.network import get_number_option
from mmgdv.raster.read_options import GSD_TOLERANCE
from mmgdv.utils.logging import logger
from mmgdv.utils.redaction import Secret, redact_urls
from mmgdv.vector.crs import LONLAT, Geometries, reproject_geometries
from mmgdv.vector.layers import Layer

MAX_CELL_COUNT = 100_000
_WEB_MERCATOR = "EPSG:3857"
_WORLD_SIDE_M = 2 * math.pi * 6_378_137
_TILE_SIDES_PX = (256, 512)
_MAX_ZOOM, _PROBED_ZOOM_COUNT, _PROBE_COUNT = 24, 6, 8
_CELL_SIDE_PX = 16_384
_MARGIN_PX = 256  # around the area of interest, so that an object on its boundary is complete
_MAX_SCALE_VARIATION = 0.02  # of the Mercator projection within one acquisition
# A long path segment or subdomain with a digit may be an API key.
_API_KEY = re.compile(r"(?<=[/.=])(?=[\w-]*\d)[\w-]{20,}")
_CELL_FRAGMENT = re.compile(r"(.*)#(\d{1,2}),(\d+),(\d+),(\d{1,2}),(\d{1,2}),(256|512)")


class _TileRange(NamedTuple):
    """A rectangle of tiles. ``column`` and ``row`` index its top left tile."""

    zoom: int
    column: int
    row: int
    column_count: int = 1
    row_count: int = 1
    tile_side_px: int = 256


def is_xyz_template(text: str) -> bool:
    """Return whether ``text`` is a URL with a placeholder, even an unsupported one."""
    return is_http_url(text) and bool(re.search(r"\{\w+\}|%7B\w+%7D", text, re.IGNORECASE))


def find_xyz_assets(template: str, aoi: Layer | None, gsd_m: float | None) -> list[RasterAsset]:
    """Return adjacent rasters that cover ``aoi``, at the coarsest zoom that resolves ``gsd_m``.

    The location of each one is the template with a fragment, which this function also accepts.
    """
    template = re.sub(
        r"(?i)(?:\$?\{|%7B)([xyz])(?:\}|%7D)", lambda m: f"{{{m[1].lower()}}}", template
    )
    get_origin(template := template.replace(" ", "%20"))
    if match := _CELL_FRAGMENT.fullmatch(template):
        return [_build_asset(match[1], _TileRange(*map(int, match.groups()[1:])))]
    name = _redact_template(template)
    if set(re.findall(r"\{(.*?)\}", template)) != {"x", "y", "z"}:
        raise RasterError(f"{name} must contain {{z}}, {{x}} and {{y}}, and no other placeholder.")
    if aoi is None or gsd_m is None:
        missing = "an area; pass --aoi" if aoi is None else "a resolution; pass --gsd"
        raise RasterError(f"The XYZ service {name} needs {missing}.")
    shapes = _project_to_unit_square(aoi)
    zoom, tile_side_px = _probe_service(template, shapes, gsd_m)
    cells = _plan_cells(shapes, zoom, tile_side_px)
    logger.info(f"{name}: reading zoom level {zoom}. Check that its terms allow automated use.")
    return [_build_asset(template, cell) for cell in cells]


def _redact_template(template: str) -> str:
    return _API_KEY.sub("***", redact_urls(template))


def _project_to_unit_square(aoi: Layer) -> Geometries:
    """Return the parts of ``aoi`` in the coordinates of the zoom-0 tile, with y downwards."""
    shapes = reproject_geometries(aoi.reproject_shapes(LONLAT), LONLAT, _WEB_MERCATOR)
    shapes = shapely.transform(shapes, lambda xy: xy * (1, -1) / _WORLD_SIDE_M + 0.5)
    bounds = shapely.total_bounds(shapes)
    if (
        not ((bounds >= 0) & (bounds <= 1)).all()
        or np.ptp(shapely.bounds(shapes)[:, ::2], 1).max() > 0.5
    ):
        raise RasterError(
            f"{aoi.name} is beyond 85° of latitude or crosses the antimeridian, so XYZ tiles "
            "cannot cover it. Check its CRS, or split it."
        )
    return shapely.get_parts(shapely.make_valid(shapes))


def _compute_scale(y: float) -> float:
    """Return the ground metres per Mercator metre at ``y`` in the unit square."""
    return 1 / math.cosh(2 * math.pi * (0.5 - y))


def _probe_service(template: str, shapes: Geometries, gsd_m: float) -> tuple[int, int]:
    """Return the zoom level to read and the side of a tile, by requesting tiles in ``shapes``."""
    points = shapely.get_coordinates(shapely.point_on_surface(shapes))
    points = np.concatenate([points, shapely.get_coordinates(shapes)])
    world_side_px = _WORLD_SIDE_M * max(map(_compute_scale, points[:, 1])) / gsd_m
    max_zoom = math.ceil(math.log2(world_side_px / (1 + GSD_TOLERANCE) / _TILE_SIDES_PX[0]))
    max_zoom = min(max(max_zoom, 1), _MAX_ZOOM)
    points = points[np.linspace(0, len(points) - 1, _PROBE_COUNT, dtype=int)]
    zooms = range(max_zoom, max(0, max_zoom - _PROBED_ZOOM_COUNT), -1)
    refusals = []
    for zoom in zooms:
        for column, row in dict.fromkeys(map(tuple, (points * 2**zoom).astype(int).tolist())):
            try:
                if side_px := _read_tile_side(template, _TileRange(zoom, column, row)):
                    return min(zoom, max_zoom - _TILE_SIDES_PX.index(side_px)), side_px
            except RasterError as error:
                # Some services answer in this way for a zoom level that they do not have.
                if not re.search("HTTP 40[03] ", str(error)):
                    raise
                refusals.append(error)
                break
    if len(refusals) == len(zooms):
        raise refusals[0]
    raise RasterError(
        f"{_redact_template(template)} has no tile in the area at zoom levels {zooms[-1]} to "
        f"{zooms[0]}. Check the order of {{x}} and {{y}}, and that the service covers the area."
    )


def _read_tile_side(template: str, tile: _TileRange) -> int | None:
    """Return the side of ``tile`` in pixels, or None if the service does not have it."""
    errors = []
    for side_px in _TILE_SIDES_PX:
        asset = _build_asset(template, tile._replace(tile_side_px=side_px))
        try:
            with open_dataset(asset) as dataset:
                return side_px if call_gdal(asset, dataset.read).any() else None
        except RasterError as error:
            errors.append(error)
    raise errors[0]


def _plan_cells(shapes: Geometries, zoom: int, tile_side_px: int) -> list[_TileRange]:
    """Divide the world into cells, and return the part of each that ``shapes`` needs."""
    tile_count, cell_tile_count = 2**zoom, _CELL_SIDE_PX // tile_side_px
    shapes = shapely.transform(shapes, lambda xy: xy * tile_count)
    area = shapely.union_all(shapely.buffer(shapes, _MARGIN_PX / tile_side_px, quad_segs=2))
    if area.area + area.length * cell_tile_count / 2 > MAX_CELL_COUNT * cell_tile_count**2:
        raise RasterError(
            f"The area needs over {MAX_CELL_COUNT:,} squares of {_CELL_SIDE_PX:,} px at zoom level "
            f"{zoom}. Pass a smaller --aoi."
        )
    cells, pending = [], [(0, 0, tile_count, area)]
    while pending:  # Quadtree subdivision visits only the cells near a long corridor.
        left, top, side, parent_part = pending.pop()
        if not (part := parent_part & shapely.box(left, top, left + side, top + side)).area:
            continue
        if side > cell_tile_count:
            half = side // 2
            pending += [(left + x, top + y, half, part) for y in (0, half) for x in (0, half)]
        else:
            column, row = map(math.floor, part.bounds[:2])
            right, bottom = map(math.ceil, part.bounds[2:])
            cells.append(_TileRange(zoom, column, row, right - column, bottom - row, tile_side_px))
    return sorted(cells)


def _build_asset(template: str, tiles: _TileRange) -> RasterAsset:
    zoom, column, row, column_count, row_count, side_px = tiles
    tile_side_m = _WORLD_SIDE_M / 2**zoom
    west, north = column * tile_side_m - _WORLD_SIDE_M / 2, _WORLD_SIDE_M / 2 - row * tile_side_m
    server_url = html.escape(template.replace("{", "${"))
    description = f"""<GDAL_WMS>
        <Service name="TMS"><ServerUrl>{server_url}</ServerUrl></Service>
        <DataWindow>
            <UpperLeftX>{west}</UpperLeftX><UpperLeftY>{north}</UpperLeftY>
            <LowerRightX>{west + column_count * tile_side_m}</LowerRightX>
            <LowerRightY>{north - row_count * tile_side_m}</LowerRightY>
            <SizeX>{column_count * side_px}</SizeX><SizeY>{row_count * side_px}</SizeY>
            <TileLevel>{zoom}</TileLevel><TileX>{column}</TileX><TileY>{row}</TileY>
            <YOrigin>top</YOrigin>
        </DataWindow>
        <Projection>{_WEB_MERCATOR}</Projection>
        <BlockSizeX>{side_px}</BlockSizeX><BlockSizeY>{side_px}</BlockSizeY>
        <BandsCount>4</BandsCount><OverviewCount>0</OverviewCount>
        <MaxConnections>{get_number_option("GDAL_HTTP_MAX_TOTAL_CONNECTIONS"):.0f}</MaxConnections>
        <ZeroBlockHttpCodes>204,404</ZeroBlockHttpCodes>
    </GDAL_WMS>"""
    cell_row = row - row % (_CELL_SIDE_PX // side_px)
    scale_index = round(math.log(_compute_scale(cell_row / 2**zoom)) / _MAX_SCALE_VARIATION)
    name = _redact_template(template)
    return RasterAsset(
        f"{name}#{','.join(map(str, tiles))}",
        Secret(description),
        is_remote=True,
        network_path=Secret(f"/vsicurl/{template}"),
        is_trusted=True,
        driver="WMS",
        bands=(1, 2, 3),
        acquisition_id=f"{name} {scale_index}",
    )
