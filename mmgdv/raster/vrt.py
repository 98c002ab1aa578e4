"""Validation of VRT files, which can make GDAL run code, or send a local file to any host.

GDAL opens a VRT's sources with all of its drivers, so each source is checked before GDAL reads it.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from defusedxml import ElementTree

from mmgdv.errors import RasterError
from mmgdv.raster.files import RasterFile, get_name, is_remote
from mmgdv.raster.io import read_file_bytes
from mmgdv.raster.locations import convert_to_asset, get_sibling, parse_location
from mmgdv.raster.network import MAX_REMOTE_READS

MAX_VRT_BYTES = 64 << 20
MAX_VRT_DEPTH = 8
MAX_REMOTE_SOURCES = 10_000
_HEADER_BYTES = 1024  # GDAL identifies a format from this many bytes, up to the first null byte.
_RASTER_SIGNATURES = (
    *(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\0\0\0\x0cjP", b"\xff\x4f\xff\x51"),
    *(b"\x89PNG", b"\xff\xd8\xff", b"NITF", b"NSIF", b"EHFA_HEADER_TAG"),
)
_SOURCE_NAMES = ("sourcefilename", "sourcedataset", "dempath")
# Elements and values that contain code, or that name files in another way
_FORBIDDEN_NAMES = {
    *("pixelfunctioncode", "python", "geoloctransformer", "vrtprocesseddataset"),
    *("root_path", "overview_file"),
}
# Inline XML or JSON, control characters, or a driver's connection string such as `WMS:...`
_CONNECTION_STRING = re.compile(r"[<\x00-\x1f]|^\{|^(?!https?://)\w[\w+.-]+:|(?i:service=)")


def validate_if_vrt(file: RasterFile) -> RasterFile:
    """Return ``file``, or if it is a VRT, validate it and return it with the access that it needs.

    A file that is not local is opened as a VRT only if its name ends in ``.vrt``.
    """
    if isinstance(file, Path):
        if not _is_vrt(_read_header(file)):
            return file
    elif not get_name(file).lower().endswith(".vrt"):
        return file
    sources: set[RasterFile] = set()
    _collect_sources(file, sources, 1)
    remote_sources = [convert_to_asset(source) for source in sources if is_remote(source)]
    if not remote_sources:
        return file if isinstance(file, Path) else replace(file, driver="VRT")
    return replace(
        convert_to_asset(file),
        is_remote=True,
        network_path=None,
        is_trusted=all(source.is_trusted for source in remote_sources),
        driver="VRT",
    )


def _collect_sources(vrt: RasterFile, known_sources: set[RasterFile], depth: int) -> None:
    """Validate the sources of ``vrt`` recursively, and add them to ``known_sources``."""
    if depth > MAX_VRT_DEPTH:
        raise RasterError(f"{vrt} is nested in more than {MAX_VRT_DEPTH} VRTs. Flatten them.")
    references = dict.fromkeys(_iter_references(vrt))
    resolved = dict.fromkeys(_resolve_reference(vrt, *reference) for reference in references)
    sources = [source for source in resolved if source not in known_sources]
    known_sources.update(sources)
    if (remote_count := sum(map(is_remote, known_sources))) > MAX_REMOTE_SOURCES:
        raise RasterError(
            f"{vrt} has {remote_count:,} remote sources, over the limit of {MAX_REMOTE_SOURCES:,}. "
            "Build a VRT of the area of interest, or pass a STAC catalog."
        )
    with ThreadPoolExecutor(MAX_REMOTE_READS) as pool:
        headers = list((pool.map if remote_count else map)(_read_header, sources))
    for source, header in zip(sources, headers, strict=True):
        if _is_vrt(header):
            _collect_sources(source, known_sources, depth + 1)
        elif header and (b"<" in _get_text(header) or not header.startswith(_RASTER_SIGNATURES)):
            raise RasterError(
                f"{vrt} has the source {source}, which is not a GeoTIFF, VRT, JPEG 2000, NITF, "
                "Erdas Imagine, PNG or JPEG file. Convert it with gdal_translate."
            )


def _iter_references(vrt: RasterFile) -> Iterator[tuple[str, bool]]:
    """Yield the name of each source, and whether it is relative to the VRT's directory.

    GDAL ignores case and namespaces, and accepts an attribute in place of a child element.
    """
    for element in _parse_xml(vrt).iter():
        tag, text = _normalize_name(element.tag), (element.text or "").lstrip()
        attributes = {_normalize_name(name): value for name, value in element.items()}
        words = {tag, text, *attributes, *attributes.values()}
        if forbidden := _FORBIDDEN_NAMES & {word.strip().lower() for word in words}:
            raise RasterError(
                f"{vrt} uses {min(forbidden)}, which could run code or open other files. If you "
                "trust it, convert it with gdal_translate."
            )
        is_source, flag = tag in _SOURCE_NAMES, attributes.get("relativetovrt", "0")
        is_ambiguous = (
            len(element) or flag not in ("0", "1") or len(attributes) < len(element.attrib)
        )
        if attributes.keys() & _SOURCE_NAMES or (is_source and is_ambiguous):
            raise RasterError(f"{vrt} has a malformed source. Build it again with gdalbuildvrt.")
        if is_source and text:
            yield text, flag == "1"


def _parse_xml(vrt: RasterFile) -> Any:
    if len(content := read_file_bytes(vrt, MAX_VRT_BYTES + 1)) > MAX_VRT_BYTES:
        raise RasterError(f"{vrt} is over the limit of {MAX_VRT_BYTES >> 20} MB. Split it.")
    try:  # GDAL ignores a declared encoding.
        return ElementTree.fromstring(content.decode("utf-8-sig"), forbid_dtd=True)
    except (ElementTree.ParseError, ValueError) as error:
        raise RasterError(
            f"Cannot read {vrt}: it is not valid XML in UTF-8 ({error}). Build it again with "
            "gdalbuildvrt."
        ) from None


def _resolve_reference(vrt: RasterFile, name: str, is_relative: bool) -> RasterFile:
    """Return the file that GDAL opens for the source ``name``."""
    is_absolute = name.startswith(("/", "http://", "https://"))
    is_local = isinstance(vrt, Path)
    escapes_directory = ".." in re.split(r"[/\\]", name) and (not is_local or "/vsi" in name)
    if _CONNECTION_STRING.search(name) or escapes_directory:
        raise RasterError(
            f"{vrt} has a source that is not a plain path or URL. Connection strings are not "
            "allowed, and only a local VRT may use '..'. Pass the sources themselves."
        )
    if is_relative and not is_absolute:
        return get_sibling(vrt.resolve() if isinstance(vrt, Path) else vrt, name)
    try:
        source = parse_location(name, is_trusted=False)
    except RasterError as error:
        raise RasterError(f"Cannot use {vrt}. {error}") from None
    if is_remote(vrt) and not is_remote(source):
        raise RasterError(f"{vrt} is remote, so it may not refer to the local file {source}.")
    return source


def _read_header(file: RasterFile) -> bytes:
    """Return the start of ``file``. It is empty after an error, which a later read reports."""
    with suppress(OSError, RasterError):
        if not isinstance(file, Path):
            return read_file_bytes(file, _HEADER_BYTES)
        if file.is_dir():
            return b"directory"
        if file.is_file():
            with file.open("rb", buffering=0) as stream:
                return stream.read(_HEADER_BYTES)
    return b""


def _is_vrt(header: bytes) -> bool:
    return b"<VRTDataset" in _get_text(header)


def _get_text(header: bytes) -> bytes:
    return header.partition(b"\0")[0]


def _normalize_name(name: str) -> str:
    return name.rpartition("}")[2].lower()
