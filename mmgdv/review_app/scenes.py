"""The rasters that belong to a result of ``detect``."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmgdv.errors import RasterError
from mmgdv.raster.discovery import find_rasters
from mmgdv.raster.files import RasterFile, get_local_files, get_name, is_remote
from mmgdv.raster.locations import parse_location
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.scene_records import SceneRecord, read_scene_records
from mmgdv.raster.xyz import find_xyz_assets, is_xyz_template
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count, format_list
from mmgdv.vector.crs import Geometries
from mmgdv.vector.readers import has_layer, read_layer

_DEFAULT_RECORD = SceneRecord("", "", [], ReadOptions(band_order_invariant=True))


class Scene(NamedTuple):
    """One raster to display.

    Attributes:
        footprint: The searched area in the CRS of the towers, or None if there is none.
        is_extra: Whether the user provided it, and it replaces no searched scene.
    """

    name: str
    file: RasterFile
    record: SceneRecord
    footprint: Geometries | None
    is_extra: bool = False


def locate_scenes(file: Path, crs: str, inputs: StrPath | Sequence[StrPath] | None) -> list[Scene]:
    """Return the recorded scenes of ``file``, with the rasters of ``inputs`` taking precedence.

    A raster in ``inputs`` replaces the scene with the same file name, and is read with the same
    options. With ``inputs``, no recorded URL is requested.
    """
    layer, footprints = None, {}
    if has_layer(file, "footprint"):
        layer = read_layer(f"{file}|layername=footprint")
        names = layer.fields.get("source", ())
        footprints = dict(zip(names, layer.reproject_shapes(crs), strict=False))
    records = {record.name: record for record in read_scene_records(file)}
    rasters = {
        name: raster
        for name, record in records.items()
        if (raster := _find_recorded_raster(record.location)) and not (inputs and is_remote(raster))
    }
    searched_names = {*records, *footprints}
    if inputs:
        gsd_m = next((record.read_options.gsd_m for record in records.values()), None)
        rasters |= _match_names(find_rasters(inputs, layer, gsd_m), searched_names)
    else:
        missing = [record.location for name, record in records.items() if name not in rasters]
        _report_rasters(file, list(rasters.values()), missing)
    return [
        Scene(
            name,
            raster,
            records.get(name, _DEFAULT_RECORD),
            footprints.get(name),
            is_extra=name not in searched_names,
        )
        for name, raster in rasters.items()
    ]


def _find_recorded_raster(location: str) -> RasterFile | None:
    """Return the raster at ``location``, unless it is invalid or a missing local file.

    Someone else may have written the GeoPackage, so a host in it receives no HTTP credentials.
    """
    with suppress(RasterError, OSError):
        if is_xyz_template(location):
            return replace(find_xyz_assets(location, None, None)[0], is_trusted=False)
        raster = parse_location(location, is_trusted=False)
        return raster if all(path.exists() for path in get_local_files([raster])) else None
    return None


def _match_names(rasters: dict[str, RasterFile], scene_names: set[str]) -> dict[str, RasterFile]:
    """Return ``rasters``, each by the name of the searched scene that it replaces, if any."""
    names_by_file_name = defaultdict(list)
    for name in sorted(scene_names, key=len, reverse=True):
        names_by_file_name[PurePosixPath(name).name].append(name)
    renamed = {}
    for input_name, raster in rasters.items():
        names = names_by_file_name[get_name(raster)]
        if len(names) > 1:
            names = [name for name in names if Path(str(raster)).as_posix().endswith(f"/{name}")]
        renamed[next((name for name in names if name not in renamed), input_name)] = raster
    return renamed


def _report_rasters(file: Path, rasters: list[RasterFile], missing_locations: list[str]) -> None:
    missing = format_list(missing_locations, 3)
    if not rasters:
        cause = f"are not at {missing}" if missing else "are not recorded in it"
        raise RasterError(f"The rasters of {file} {cause}. Pass them with --scenes.")
    if missing:
        count = format_count(len(missing_locations), "raster")
        logger.info(f"Cannot find {count}: {missing}. Pass the new paths with --scenes.")
    if remote := list(filter(is_remote, rasters)):
        logger.info(f"Reading imagery from {format_list(remote, 3)}.")
