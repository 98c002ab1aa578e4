"""Inspection of zip archives, and of the text encoding that a shapefile declares."""

import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

from mmgdv.errors import VectorError

_DATASET_SUFFIXES = (".shp", ".gpkg", ".geojson", ".fgb", ".gdb", ".tab", ".kml", ".gpx")
_LANGUAGE_DRIVER_OFFSET = 29
_UNSPECIFIED_LANGUAGE_DRIVERS = (b"\x00", b"\x57")  # none, and "the system's ANSI code page"


def list_archive_datasets(file: Path) -> dict[str, str]:
    """Return the member path of each GIS dataset in the zip ``file``, by a unique layer name."""
    try:
        with zipfile.ZipFile(file) as archive:
            paths = [PurePosixPath(name) for name in archive.namelist()]
    except (OSError, zipfile.BadZipFile) as error:
        raise VectorError(f"Cannot read {file} as a zip archive: {error}.") from error
    datasets = {
        path
        for member in paths
        if not member.name.startswith("._")  # macOS resource forks
        for path in (member, *member.parents)
        if path.suffix.lower() in _DATASET_SUFFIXES
    }
    if not datasets:
        raise VectorError(
            f"{file} contains no shapefile or other GIS dataset. Extract the file to read."
        )
    has_unique_stems = len({path.stem.casefold() for path in datasets}) == len(datasets)
    return {path.stem if has_unique_stems else str(path): str(path) for path in sorted(datasets)}


def is_encoding_undeclared(shapefile: Path | zipfile.Path) -> bool:
    """Return whether neither a ``.cpg`` file nor the ``.dbf`` header declares the encoding."""

    def find_sibling(suffix: str) -> Path | zipfile.Path | None:
        names = (shapefile.stem + suffix, shapefile.stem + suffix.upper())
        directory: Any = shapefile.parent  # typeshed gives zipfile.Path.parent no "/".
        return next((path for name in names if (path := directory / name).is_file()), None)

    code_page, table = find_sibling(".cpg"), find_sibling(".dbf")
    if table is None or (code_page is not None and code_page.read_bytes().strip()):
        return False
    with table.open("rb") as stream:
        header = stream.read(_LANGUAGE_DRIVER_OFFSET + 1)
    return header[_LANGUAGE_DRIVER_OFFSET:] in _UNSPECIFIED_LANGUAGE_DRIVERS
