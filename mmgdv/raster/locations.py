"""Conversion of URLs, ``/vsi`` paths and archive members to rasters that GDAL can open."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, quote, urljoin, urlsplit

from mmgdv.errors import RasterError
from mmgdv.raster.files import RasterAsset, RasterFile, get_gdal_path
from mmgdv.utils.redaction import Secret, redact_urls

_BUCKET_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_LOCAL_VSI_PREFIXES = {"vsimem", "vsizip", "vsitar", "vsigzip", "vsisubfile", "vsi7z", "vsirar"}
_ZIP_MEMBER = re.compile(r"([^?]*?\.zip)/([^?]+)(\?.*)?", re.IGNORECASE)
_VSIZIP_PATH = re.compile(r"/vsizip/(?:\{(.*)\}|(.*?\.zip))(?:/(.*))?", re.IGNORECASE)


def is_http_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def get_origin(url: str) -> tuple[str, str | None, int | None]:
    """Return the scheme, host and port of ``url``."""
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port
    except ValueError:  # The URL is not shown, because its password cannot be located.
        raise RasterError(
            "A URL has an invalid host or port. Percent-encode special characters in a password."
        ) from None


def get_http_url(file: RasterFile) -> str | None:
    """Return the URL of ``file`` with its credentials, if it is read directly over HTTP."""
    path = get_gdal_path(file)
    return path.removeprefix("/vsicurl/") if path.startswith("/vsicurl/") else None


def parse_location(text: str, is_trusted: bool) -> RasterFile:
    """Return the file at a local path, URL or ``/vsi`` path, which may continue inside a zip."""
    if match := _VSIZIP_PATH.fullmatch(text):
        archive = parse_location(match[1] or match[2], is_trusted)
        return get_zip_member(archive, match[3]) if match[3] else archive
    if match := _ZIP_MEMBER.fullmatch(text):
        archive = parse_location(match[1] + (match[3] or ""), is_trusted)
        if not isinstance(archive, Path) or archive.is_file():
            return get_zip_member(archive, match[2])
    text = re.sub(r"^/vsis3/", "s3://", re.sub(r"(?i)^/vsicurl/(?=https?://)", "", text))
    if is_http_url(text):
        get_origin(text)
        text = text.partition("#")[0].replace(" ", "%20")
        path = f"/vsicurl/{text}"
    elif text.startswith("s3://"):
        if not _BUCKET_NAME.fullmatch(text.split("/")[2]):
            raise RasterError(
                "An s3:// URL has an invalid bucket name. Write s3://BUCKET/KEY, and pass "
                "credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        path = "/vsis3/" + text.removeprefix("s3://")
    elif text.startswith("/vsi") and not Path(text).exists():
        return _parse_vsi_path(text, is_trusted)
    elif match := re.match(r"(\w[\w+]+)://", text):
        raise RasterError(
            f"URLs that start with {match[0]} are not supported. Pass an http://, https:// or "
            "s3:// URL, or one of GDAL's /vsi paths."
        )
    else:
        return Path(text)
    return RasterAsset(redact_urls(text), Secret(path), True, Secret(path), is_trusted)


def get_zip_member(archive: RasterFile, name: str) -> RasterAsset:
    asset = convert_to_asset(archive)
    path = f"/vsizip/{{{asset.gdal_path.value}}}/{name}"
    return replace(asset, location=f"{asset}/{name}", gdal_path=Secret(path))


def get_child(directory: RasterAsset, name: str) -> RasterAsset:
    """Return the file at the relative path ``name`` in a bucket's or an archive's directory."""
    path = Secret(f"{directory.gdal_path.value.rstrip('/')}/{name}")
    is_in_archive = directory.network_path != directory.gdal_path
    return replace(
        directory,
        location=f"{directory.location.rstrip('/')}/{name}",
        gdal_path=path,
        network_path=directory.network_path if is_in_archive else path,
        driver=None,
    )


def get_sibling(file: RasterFile, name: str) -> RasterFile:
    """Return the file at the path ``name``, relative to the directory that contains ``file``."""
    if isinstance(file, Path):
        return file.parent / name
    if url := get_http_url(file):
        return parse_location(urljoin(url, f"./{quote(name, safe='/%?=&')}"), file.is_trusted)
    path = Secret(file.gdal_path.value.rpartition("/")[0])
    directory = replace(
        file,
        location=file.location.rpartition("/")[0],
        gdal_path=path,
        network_path=path if file.network_path == file.gdal_path else file.network_path,
    )
    return get_child(directory, name)


def convert_to_asset(file: RasterFile) -> RasterAsset:
    if isinstance(file, RasterAsset):
        return file
    return RasterAsset(get_gdal_path(file), Secret(get_gdal_path(file)), local_file=file.absolute())


def _parse_vsi_path(path: str, is_trusted: bool) -> RasterAsset:
    """Return an asset for a path in any other of GDAL's virtual file systems."""
    if not is_trusted:
        prefix = re.split(r"[/?]", path)[1]
        raise RasterError(f"A document may not refer to /{prefix} paths, except as plain URLs.")
    is_remote = not set(re.findall(r"(?<=/)vsi\w+", path)) <= _LOCAL_VSI_PREFIXES
    # In `/vsicurl?url=...`, the URL is one of several options, which may hold credentials.
    location = parse_qs(path.partition("?")[2]).get("url", [path])[0]
    return RasterAsset(redact_urls(location), Secret(path), is_remote, is_trusted=True)
