"""Sidecar files, which store the georeference or the metadata of a raster."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

from pyproj import CRS
from pyproj.exceptions import CRSError

from mmgdv.errors import RasterError
from mmgdv.raster.files import RasterFile, get_name
from mmgdv.raster.io import read_file_bytes
from mmgdv.raster.locations import get_sibling
from mmgdv.vector.crs import resolve_earth_crs

_MAX_SIDECAR_BYTES = 16 << 20
_OTHER_SUFFIXES = (".aux.xml", ".tab", ".map", ".points", ".ers", ".rpb")


def find_sidecars(file: Path) -> list[Path]:
    """Return the world files, ``.prj`` files and other georeferencing sidecars of ``file``."""
    return [*_find_world_files(file), *_find_siblings(file, ".prj", *_OTHER_SUFFIXES)]


def read_sidecar_crs(file: RasterFile) -> str | None:
    """Return the CRS in the ``.prj`` sidecar of ``file``, which GDAL ignores for most formats."""
    for name in _iter_sibling_names(get_name(file), ".prj"):
        if (content := read_sibling(file, name)) is not None:
            try:
                return resolve_earth_crs(
                    CRS(content.decode("utf-8-sig", "replace").strip()).to_wkt()
                )
            except CRSError as error:
                raise RasterError(
                    f"{get_sibling(file, name)} contains no valid CRS for {get_name(file)}. "
                    "Replace it, or pass --crs."
                ) from error
    return None


def read_sibling(file: RasterFile, name: str) -> bytes | None:
    """Return the content of the file ``name`` beside ``file``, or None if it cannot be read."""
    sibling = get_sibling(file, name)
    with suppress(RasterError):
        if not isinstance(sibling, Path) or sibling.is_file():
            return read_file_bytes(sibling, _MAX_SIDECAR_BYTES)
    return None


def describe_missing_georeference(file: RasterFile, has_transform: bool) -> str:
    """Return a note on why ``file`` has no georeference; raise if its world file is invalid."""
    cause = "it has no CRS (pass --crs)" if has_transform else "it has no georeference"
    if not isinstance(file, Path):
        return f"{cause}, so coordinates are in pixels"
    if not has_transform and (world_files := _find_world_files(file)):
        raise RasterError(
            f"{world_files[0]} cannot georeference {file.name}: a world file has six numbers, one "
            "on each line, with decimal points. Correct it, or remove it to get pixel coordinates."
        )
    names = ", ".join(sidecar.name for sidecar in find_sidecars(file))
    unused = f", and {names} cannot be used" if names else ""
    return f"{cause}, so coordinates are in pixels{unused}"


def _find_world_files(file: Path) -> list[Path]:
    suffix = file.suffix.lower()
    return _find_siblings(file, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")


def _find_siblings(file: Path, *suffixes: str) -> list[Path]:
    """Return the existing siblings of ``file`` that have one of ``suffixes``, in either case.

    Each name is tested directly, because listing the directory for each file takes quadratic time.
    """
    return list(
        filter(Path.is_file, map(file.with_name, _iter_sibling_names(file.name, *suffixes)))
    )


def _iter_sibling_names(name: str, *suffixes: str) -> Iterator[str]:
    for suffix in suffixes:
        for stem in PurePath(name).stem, name:
            yield from (stem + suffix, stem + suffix.upper())
