"""Discovery of the rasters in each kind of input, without a delivery's previews and masks."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import rasterio.cache

from mmgdv.errors import RasterError
from mmgdv.raster import vsi
from mmgdv.raster.files import RasterAsset, RasterFile, get_gdal_path, get_name
from mmgdv.raster.io import call_gdal, open_dataset, read_file_bytes
from mmgdv.raster.locations import get_child, get_http_url, get_zip_member, parse_location
from mmgdv.raster.vendors import find_redundant_products
from mmgdv.raster.vrt import validate_if_vrt
from mmgdv.raster.xyz import find_xyz_assets, is_xyz_template
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_list, replace_surrogates
from mmgdv.vector.layers import Layer

_PREVIEW_SUFFIXES = (".png", ".jpg", ".jpeg")
SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".ntf", ".nitf", ".img", *_PREVIEW_SUFFIXES)
# ECW and MrSID files are listed too, so that they cause an error instead of being skipped silently.
_LISTED_SUFFIXES = (*SUFFIXES, ".ecw", ".sid")
_STAC_SUFFIXES = (".json", ".geojson")
_PREVIEW_WORDS = {
    *("browse", "preview", "thumb", "thumbnail", "quicklook", "ql", "overview"),
    *("icon", "layout", "logo"),
}
_MASK_WORDS = {"mask", "masks", "msk", "cloud", "clouds", "cld", "qa", "scl"}


def find_rasters(
    inputs: StrPath | Iterable[StrPath], aoi: Layer | None = None, gsd_m: float | None = None
) -> dict[str, RasterFile]:
    """Return each distinct raster, by a short unique name. Local paths are absolute.

    Args:
        inputs: Paths or URLs of rasters, directories, zips or STAC documents, or XYZ templates.
        aoi: The shapes that limit a STAC search or an XYZ service.
        gsd_m: The resolution from which the zoom level of an XYZ service is chosen.
    """
    rasterio.cache.invalidate_all()  # A remote file may have changed since an earlier call.
    files_by_identity: dict[RasterFile, RasterFile] = {}
    for source in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        for file in _expand_input(os.fspath(source), aoi, gsd_m):
            if isinstance(file, Path):
                files_by_identity.setdefault(file.resolve(), file.absolute())
            else:
                files_by_identity.setdefault(file, file)
    if not (files := list(map(validate_if_vrt, files_by_identity.values()))):
        raise RasterError("The list of inputs is empty. Pass at least one raster or directory.")
    return dict(zip(_make_unique_names(files), files, strict=True))


def _expand_input(source: str, aoi: Layer | None, gsd_m: float | None) -> Sequence[RasterFile]:
    if is_xyz_template(source):
        return find_xyz_assets(source, aoi, gsd_m)
    if re.match(r"(https?|s3):/[^/]", source) and not Path(source).exists():
        raise RasterError(
            "A URL has only one slash after its scheme. Pass it as a str, not a Path."
        )
    file = parse_location(source, is_trusted=True)
    suffix, url = PurePosixPath(get_name(file)).suffix.lower(), get_http_url(file)
    if isinstance(file, Path) and not file.exists():
        path = re.sub(r"\?.*=.*", "", str(file))  # It may be a signed URL without its scheme.
        raise RasterError(f"{path} does not exist. Pass a raster or a directory of rasters.")
    if isinstance(file, Path) and file.is_dir():
        return _select_imagery(file, _list_local_directory(file))
    if suffix == ".zip":
        return _select_imagery(file, _list_zip(file))
    if suffix in _LISTED_SUFFIXES:
        return [file]
    if suffix in _STAC_SUFFIXES or url:
        from mmgdv.raster.stac import find_stac_assets  # pystac-client is slow to import.
        from mmgdv.raster.stac_catalog import UnknownContentError

        root = url or (get_gdal_path(file) if isinstance(file, Path) else file.location)
        try:
            return find_stac_assets(root, aoi, gsd_m)
        except UnknownContentError:  # A URL without a known suffix may be a raster.
            if suffix in _STAC_SUFFIXES:
                raise
    elif isinstance(file, RasterAsset) and (names := _list_virtual_directory(file)):
        return _select_imagery(file, {name: get_child(file, name) for name in names})
    return [file]


def _list_local_directory(directory: Path) -> dict[str, RasterFile]:
    """Return the files under ``directory`` by relative path; without a raster, those in zips."""
    files: dict[str, RasterFile] = {
        (parent.relative_to(directory) / name).as_posix(): parent / name
        for parent, _, names in directory.walk()
        for name in names
    }
    if any(map(_is_raster_name, files)):
        return files
    return {
        f"{path}/{name}": member
        for path, file in files.items()
        if path.lower().endswith(".zip") and not _is_hidden(path)
        for name, member in _list_zip(file).items()
    }


def _list_zip(archive: RasterFile) -> dict[str, RasterFile]:
    read_file_bytes(archive, 1)  # Listing does not report why an archive is unreadable.
    if not (names := _list_virtual_directory(get_zip_member(archive, ""))):
        raise RasterError(f"{archive} is empty, truncated or not a zip file. Copy it again.")
    return {name: get_zip_member(archive, name) for name in names}


def _list_virtual_directory(directory: RasterAsset) -> list[str]:
    return call_gdal(directory, partial(vsi.list_files, directory.gdal_path.value))


def _is_hidden(path: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.split("/"))


def _is_raster_name(path: str) -> bool:
    return path.lower().endswith(_LISTED_SUFFIXES) and not _is_hidden(path)


def _select_imagery(container: RasterFile, files: dict[str, RasterFile]) -> list[RasterFile]:
    """Return the rasters among ``files``, keyed by relative path, and log the omissions."""
    paths = sorted(filter(_is_raster_name, files), key=lambda path: path.split("/"))
    if not paths:
        raise RasterError(f"{container} holds no raster: no file ends in {', '.join(SUFFIXES)}.")
    words = {path: set(re.findall("[a-z]+", path.lower())) for path in paths}
    skipped = {path for path in paths if _is_mask(files[path], words[path])}
    previews = {path for path in paths if words[path] & _PREVIEW_WORDS}
    skipped |= {path for path in previews if path.lower().endswith(_PREVIEW_SUFFIXES)}
    if previews - skipped:
        sizes = {path: _get_file_size(files[path]) for path in set(paths) - skipped}
        largest_bytes = max((sizes[path] for path in sizes.keys() - previews), default=0)
        skipped |= {path for path in previews - skipped if sizes[path] < largest_bytes}
    if len(skipped) == len(paths):
        raise RasterError(
            f"{container} contains only previews and masks: {_format_names(skipped)}. Add the "
            "imagery, or pass the path of each file to use."
        )
    if skipped:
        logger.info(f"{container}: skipped as previews or masks: {_format_names(skipped)}.")
    if redundant := find_redundant_products(set(paths) - skipped):
        logger.info(
            f"{container}: skipped as other products of the same acquisitions: "
            f"{_format_names(redundant)}."
        )
    return [files[path] for path in paths if path not in skipped and path not in redundant]


def _format_names(paths: set[str]) -> str:
    return format_list([replace_surrogates(path.rpartition("/")[2]) for path in sorted(paths)])


def _get_file_size(file: RasterFile) -> int:
    with suppress(RasterError):
        return call_gdal(file, partial(vsi.read_size, get_gdal_path(file)))
    return 0


def _is_mask(file: RasterFile, path_words: set[str]) -> bool:
    """Return whether ``file`` has a mask's name and under three bands, or is a Planet UDM.

    Planet's usable data masks (UDMs) have eight bands, so only their name identifies them.
    """
    if path_words & _MASK_WORDS:
        with suppress(RasterError), open_dataset(validate_if_vrt(file)) as dataset:
            return dataset.count < 3
    return "udm" in path_words


def _make_unique_names(files: list[RasterFile]) -> list[str]:
    """Return the trailing components of each location, using the fewest that make names unique.

    Locations that differ only in their query strings are numbered.
    """
    paths = [file.parts if isinstance(file, Path) else _split_location(file) for file in files]
    depth = next(n for n in range(1, 1000) if len({path[-n:] for path in paths}) == len(set(paths)))
    names, counts = [], Counter[str]()
    for path in paths:
        counts[name := replace_surrogates("/".join(path[-depth:]))] += 1
        names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return names


def _split_location(asset: RasterAsset) -> tuple[str, ...]:
    if asset.driver == "WMS":  # The last component of a template does not identify the service.
        return (asset.location.partition("://")[2],)
    return PurePosixPath(asset.location).parts
