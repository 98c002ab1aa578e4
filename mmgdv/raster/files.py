"""The type that identifies a raster: a local path, or an asset that GDAL reads."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from mmgdv.utils.redaction import Secret
from mmgdv.vector.crs import Geometries


@dataclass(frozen=True)
class RasterAsset:
    """A raster at a URL, in an archive, in a STAC item or in an XYZ service.

    Attributes:
        location: The raster's URL or path without credentials. ``str`` returns it.
        gdal_path: The name that GDAL opens, which may contain credentials.
        is_remote: Whether it is read over a network.
        network_path: The only remote file that GDAL may request, such as the zip that contains the
            raster. It is None for a VRT, whose sources are validated instead.
        is_trusted: Whether the user named its host, as opposed to a document. Only then are the
            credentials in GDAL's HTTP options sent to it.
        driver: ``VRT`` or ``WMS``, which are otherwise not allowed to open an asset.
        local_file: The local file that contains the raster, such as a zip, if there is one.
        bands: The 1-based red, green and blue band indices, if a catalog states them.
        acquisition_id: Assets with different values are never parts of one mosaic.
        superseded_area_lonlat: The area in which another acquisition is preferred, if any.
    """

    location: str
    gdal_path: Secret
    is_remote: bool = False
    network_path: Secret | None = None
    is_trusted: bool = False
    driver: str | None = None
    local_file: Path | None = None
    bands: tuple[int, ...] = ()
    acquisition_id: str = ""
    superseded_area_lonlat: Geometries | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.location


RasterFile = Path | RasterAsset
"""A hashable, picklable raster. Its ``str``, ``repr`` and pickle contain no credentials."""


def get_gdal_path(file: RasterFile) -> str:
    """Return the name that GDAL opens. It may contain credentials, so never show or store it."""
    return str(file.absolute()) if isinstance(file, Path) else file.gdal_path.value


def get_name(file: RasterFile) -> str:
    """Return the last component of the location of ``file``."""
    return file.name if isinstance(file, Path) else PurePosixPath(file.location).name


def is_remote(file: RasterFile) -> bool:
    return isinstance(file, RasterAsset) and file.is_remote


def get_local_files(files: Iterable[RasterFile]) -> list[Path]:
    """Return the local files that contain ``files``, which an output must not replace."""
    paths = (file if isinstance(file, Path) else file.local_file for file in files)
    return list(dict.fromkeys(filter(None, paths)))


def get_acquisition_key(file: RasterFile) -> tuple[str, tuple[int, ...]]:
    """Return a value that all the files of one mosaic must share."""
    return ("", ()) if isinstance(file, Path) else (file.acquisition_id, file.bands)


def get_superseded_area(file: RasterFile) -> Geometries | None:
    """Return the longitude-latitude area of ``file`` that is searched in other files instead."""
    return None if isinstance(file, Path) else file.superseded_area_lonlat
