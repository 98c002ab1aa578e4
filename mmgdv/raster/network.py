"""GDAL's options for remote rasters, retries, and error messages that contain no credentials."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from itertools import count
from pathlib import Path

import rasterio.cache
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config
from rasterio.errors import RasterioError

from mmgdv.errors import RasterError
from mmgdv.raster import vsi
from mmgdv.raster.files import RasterAsset

MAX_REMOTE_READS = 8
"""The limit on the concurrent reads of remote rasters in one process."""
GDAL_ERRORS = (RasterioError, CPLE_BaseError)
RETRIED_STATUSES = (429, 500, 502, 503, 504)

_DEFAULT_OPTIONS = dict(  # An environment variable of the same name overrides each.
    GDAL_HTTP_MAX_RETRY="3",
    GDAL_HTTP_RETRY_DELAY="1",
    GDAL_HTTP_CONNECTTIMEOUT="15",
    GDAL_HTTP_LOW_SPEED_TIME="15",
    GDAL_HTTP_LOW_SPEED_LIMIT="100",
    GDAL_HTTP_TIMEOUT="300",
    GDAL_HTTP_MAX_TOTAL_CONNECTIONS="4",
)
_HTTP_CREDENTIAL_OPTIONS = tuple(
    f"GDAL_HTTP_{name}"
    for name in ("HEADERS", "HEADER_FILE", "AUTH", "BEARER", "USERPWD", "COOKIE")
)
_AWS_CREDENTIAL_OPTIONS = (
    *("AWS_NO_SIGN_REQUEST", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"),
    *("AWS_CONFIG_FILE", "CPL_AWS_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
    "GDAL_CONFIG_FILE",
)
_HTTP_STATUS = re.compile(r"(?:code(?: on \S+)? ?[:=] ?)([45]\d\d)\b")
_PERMANENT_CAUSES = {
    "Range downloading": "the server does not support range requests; download the file first",
    "not recognized as": "it is not a raster in a supported format",
    "certificate": "the server's TLS certificate is not trusted; set CURL_CA_BUNDLE",
    "AccessDenied|Access Denied|access key|signature|AWS_SECRET_ACCESS_KEY": (
        "access is denied; check the credentials and the region"
    ),
    "does not exist|No such file": "it does not exist, or access is denied",
    "Incorrect size": "its tiles are not 256 or 512 px squares",
}
_TRANSIENT_CAUSES = {
    "timed out|too slow|Timeout|error code: 0": "the server did not respond in time",
    "resolve host|NameResolution": "the host name cannot be resolved",
    "connect to|establish a new connection": "the connection failed",
}
_UNKNOWN_CAUSE = "the response is missing, incomplete or corrupt"

_read_semaphore = threading.Semaphore(MAX_REMOTE_READS)
_captured_messages = ContextVar[list[str] | None]("captured_messages", default=None)


def get_option(name: str) -> str | None:
    """Return the user's value of one of GDAL's configuration options, or else our default."""
    return get_gdal_config(name, normalize=False) or _DEFAULT_OPTIONS.get(name)


def get_number_option(name: str) -> float:
    try:
        return float(value := get_option(name) or "")
    except ValueError:
        raise RasterError(f"{name} must be a number; got {value!r}.") from None


def build_anonymous_options() -> dict[str, str]:
    """Return the options that withhold the user's HTTP credentials, which apply to any host."""
    return dict.fromkeys(filter(get_option, _HTTP_CREDENTIAL_OPTIONS), "")


def build_network_options() -> dict[str, str | None]:
    """Return GDAL's options for reading a remote raster."""
    options = {name: get_option(name) for name in _DEFAULT_OPTIONS}
    options["GDAL_ENABLE_WMS_CACHE"] = "NO"
    # rasterio sets GDAL_CURL_CA_BUNDLE to certifi's file, which would hide the user's bundle.
    options["GDAL_CURL_CA_BUNDLE"] = get_option("CURL_CA_BUNDLE")
    # Without credentials, GDAL would query the instance metadata service, and then fail.
    if not (any(map(get_option, _AWS_CREDENTIAL_OPTIONS)) or Path("~/.aws").expanduser().exists()):
        options["AWS_NO_SIGN_REQUEST"] = "YES"
    return options


@contextmanager
def capture_library_logs() -> Iterator[list[str]]:
    """Collect the messages that libraries log in this thread, which may contain signed URLs."""
    with _captured_messages.set(messages := list[str]()):
        yield messages


def _capture_record(record: logging.LogRecord) -> bool:
    if (messages := _captured_messages.get()) is not None:
        messages.append(record.getMessage())
    return messages is None


for _logger_name in (
    *("rasterio._base", "rasterio._env", "rasterio._err", "rasterio._io"),
    *("pystac_client.stac_api_io", "urllib3.connectionpool", "urllib3.util.retry"),
):
    logging.getLogger(_logger_name).addFilter(_capture_record)


def call_with_retries[T](asset: RasterAsset, function: Callable[[], T]) -> T:
    """Call ``function``, which reads ``asset``, within the limit of `MAX_REMOTE_READS`.

    GDAL backs off and repeats a range request after an HTTP error or a timeout. It repeats neither
    a truncated response nor the request for an XYZ tile, so those are repeated here.

    Raises:
        ConnectionError: With the cause, as a clause that contains no text from GDAL or the server.
    """
    for retry_count in count():
        with _read_semaphore, capture_library_logs() as messages:
            try:
                return function()
            except GDAL_ERRORS as error:
                log = "\n".join([*_iter_error_messages(error), *reversed(messages)])
            _clear_cache(asset)
            if classify_failure(log)[0] == _UNKNOWN_CAUSE:
                log += _request_status(asset)
            vsi.reset_last_error()
        cause, is_transient = classify_failure(log)
        max_retries = 0 if "Retrying again" in log else get_number_option("GDAL_HTTP_MAX_RETRY")
        if not is_transient or retry_count >= max_retries:
            break
        time.sleep(get_number_option("GDAL_HTTP_RETRY_DELAY") * 2**retry_count)
    raise ConnectionError(cause)


def classify_failure(log: str) -> tuple[str, bool]:
    """Return the cause that a library's ``log`` indicates, and whether a retry may succeed."""
    if match := _HTTP_STATUS.search(log):
        return describe_status(int(match[1])), int(match[1]) in RETRIED_STATUSES
    for pattern, cause in (_PERMANENT_CAUSES | _TRANSIENT_CAUSES).items():
        if re.search(pattern, re.sub(r"\?\S+", "", log)):
            return cause, pattern in _TRANSIENT_CAUSES
    return _UNKNOWN_CAUSE, True


def describe_status(status: int) -> str:
    phrase = f" {HTTPStatus(status).phrase}" if status in HTTPStatus else ""
    remedy = "; check the credentials, or sign the URL again" if status in (401, 403) else ""
    return f"HTTP {status}{phrase}{remedy}"


def _clear_cache(asset: RasterAsset) -> None:
    """Discard GDAL's cached responses for ``asset``, which include errors and truncated ones."""
    if asset.network_path:
        rasterio.cache.invalidate(asset.network_path.value)
    else:
        rasterio.cache.invalidate_all()


def _request_status(asset: RasterAsset) -> str:
    """Return the error of a new request for the file, since GDAL reports none for one range."""
    try:
        if asset.network_path and asset.driver != "WMS":
            vsi.read_size(asset.network_path.value)
    except GDAL_ERRORS as error:
        _clear_cache(asset)
        return f"\n{error}"
    return ""


def _iter_error_messages(error: BaseException | None) -> Iterator[str]:
    while error:
        yield str(error)
        error = error.__cause__
