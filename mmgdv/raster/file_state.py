"""The state of a raster, from which a resumed run recognizes that the raster has changed."""

import os
from functools import partial
from pathlib import Path

from mmgdv.raster import vsi
from mmgdv.raster.files import RasterAsset, RasterFile, get_local_files
from mmgdv.raster.io import Dataset, call_gdal
from mmgdv.utils.redaction import redact_urls
from mmgdv.utils.versioning import compute_fingerprint


def read_file_state(file: RasterFile, dataset: Dataset) -> list[object]:
    """Return the location, size and modification time of an open raster and of its VRT sources.

    The result is an argument for `compute_fingerprint`. It does not depend on a URL's signature,
    except for an XYZ service, which reports no size or time.
    """
    sources = call_gdal(file, lambda: dataset.files) if dataset.driver == "VRT" else []
    state: list[object] = [str(file), *map(redact_urls, sources)]
    for path in *get_local_files([file]), *map(Path, filter(os.path.isfile, sources)):
        status = path.stat()
        state += status.st_size, status.st_mtime_ns
    if isinstance(file, RasterAsset):
        state += file.bands, file.superseded_area_lonlat and file.superseded_area_lonlat.wkb_hex
        if file.driver == "WMS":  # The redacted parts of a template may select another layer.
            state.append(compute_fingerprint(file.gdal_path.value))
        elif file.network_path:
            state += call_gdal(file, partial(_read_remote_state, file.network_path.value))
    return state


def _read_remote_state(path: str) -> list[object]:
    headers = vsi.read_headers(path)
    return [vsi.read_size(path), headers.get("etag"), headers.get("last-modified")]
