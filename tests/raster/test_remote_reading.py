"""Opening and reading remote rasters: server failures, limits, credentials and VRT sources."""

import logging
import pickle
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window
from scene_support import write_raster, write_vrt

from mmgdv.errors import RasterError
from mmgdv.raster.discovery import find_rasters
from mmgdv.raster.file_state import read_file_state
from mmgdv.raster.io import UnreadableBlockError, open_dataset, read_pixels
from mmgdv.raster.network import MAX_REMOTE_READS
from mmgdv.utils.redaction import redact_urls

NOISE = np.random.default_rng(0).integers(1, 250, (384, 384, 3), np.uint8)
WHOLE, CORNER = Window(0, 0, 384, 384), Window(256, 256, 128, 128)
SIGNATURE = "sig=s3cr/et+T0KEN"


@pytest.fixture
def url(server):
    write_raster(server.directory / "bucket/a.tif", NOISE, driver="COG", blocksize=128)
    return f"{server.url}/bucket/a.tif"


def find_raster(source):
    (file,) = find_rasters(source).values()
    return file


def read_window(file, dataset, window):
    return read_pixels(file, window, lambda: dataset.read(window=window)).transpose(1, 2, 0)


def read_raster(source):
    with open_dataset(file := find_raster(source)) as dataset:
        return read_window(file, dataset, WHOLE)


def fail_first(request_count, failure):
    counter = count()
    return lambda request: failure if next(counter) < request_count else None


@pytest.mark.parametrize("window", [WHOLE, CORNER])
@pytest.mark.parametrize("failure", [429, 503, "drop"])
def test_transient_failure_is_retried(server, url, failure, window):
    server.intercept = fail_first(2, failure)
    with open_dataset(file := find_raster(url)) as dataset:
        server.intercept = fail_first(3, failure)
        assert np.array_equal(read_window(file, dataset, window), NOISE[window.toslices()])


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (404, "HTTP 404 Not Found"),
        (403, "HTTP 403 Forbidden; check the credentials"),
        (429, "HTTP 429 Too Many Requests"),
        (503, "HTTP 503 Service Unavailable"),
        ("drop", "incomplete"),
        ("ignore_range", "does not support range requests"),
    ],
)
def test_persistent_failure_is_named_without_credentials(
    server, url, failure, cause, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    signed_url = f"{url.replace('://', '://me:T0KEN@')}?{SIGNATURE}"
    with open_dataset(file := find_raster(signed_url)) as dataset:
        server.intercept = lambda request: failure
        with pytest.raises(
            UnreadableBlockError, match=f"rows 0 to 384 of {url}: .*{cause}"
        ) as read:
            ThreadPoolExecutor().submit(read_window, file, dataset, WHOLE).result()
    with pytest.raises(RasterError, match=f"{url}: .*{cause}") as opening:
        read_raster(signed_url)
    assert len(server.requests) < 60
    tracebacks = [
        *traceback.format_exception(read.value),
        *traceback.format_exception(opening.value),
    ]
    assert "T0KEN" not in "".join([*tracebacks, caplog.text, *capfd.readouterr(), repr(file)])
    server.intercept = lambda request: None
    assert np.array_equal(read_raster(signed_url), NOISE)


def test_stalled_reply_times_out(server, url, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    with open_dataset(file := find_raster(url)) as dataset:
        server.intercept = fail_first(1, "stall")
        assert np.array_equal(read_window(file, dataset, CORNER), NOISE[CORNER.toslices()])
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    server.intercept = lambda request: "stall"
    with pytest.raises(RasterError, match="did not respond in time"):
        read_raster(url)


def test_only_the_header_and_the_requested_block_are_fetched(server, url):
    with open_dataset(file := find_raster(url)) as dataset:
        read_window(file, dataset, CORNER)
    assert {request.path for request in server.requests} == {"/bucket/a.tif"}
    assert server.sent_bytes < 2.5 * NOISE[CORNER.toslices()].size


def test_concurrent_reads_are_limited(server, url):
    server.latency_seconds = 0.03
    files = find_rasters([f"{url}?copy={index}" for index in range(3 * MAX_REMOTE_READS)])

    def read_width(file):
        with open_dataset(file) as dataset:
            return dataset.width

    with ThreadPoolExecutor(len(files)) as pool:
        assert list(pool.map(read_width, files.values())) == [384] * 3 * MAX_REMOTE_READS
    assert server.max_active_count <= MAX_REMOTE_READS


def test_s3_is_anonymous_without_credentials_and_signed_with_them(server, url, monkeypatch):
    for source in "s3://bucket/a.tif", "/vsis3/bucket/a.tif", "s3://bucket/":
        assert np.array_equal(read_raster(source), NOISE)
    assert not any("Authorization" in request.headers for request in server.requests)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "KEYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "T0KEN")
    assert np.array_equal(read_raster("s3://bucket/a.tif"), NOISE)
    assert "Credential=KEYID" in server.requests[-1].headers["Authorization"]


def test_s3_role_is_looked_up_only_on_request(server, url, monkeypatch):
    monkeypatch.setenv("CPL_AWS_AUTODETECT_EC2", "NO")  # as on an EC2 instance
    read_raster("s3://bucket/a.tif")
    assert not any("instance-metadata" in request.path for request in server.requests)
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "NO")
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    with pytest.raises(RasterError, match="check the credentials"):
        read_raster("s3://bucket/a.tif")
    assert any("instance-metadata" in request.path for request in server.requests)


def test_every_form_of_location_is_read_and_can_be_opened_again(server, url, tmp_path):
    with zipfile.ZipFile(archive := server.directory / "order.zip", "w") as writer:
        writer.write(server.directory / "bucket/a.tif", "in/a b.tif")
        writer.writestr("in/a-BROWSE.JPG", "preview")
    (server.directory / "download").write_bytes((server.directory / "bucket/a.tif").read_bytes())
    for source in (
        f"/vsicurl/{url}",
        f"/vsicurl?url={quote(f'{url}?{SIGNATURE}', safe='')}",
        f"{server.url}/download?{SIGNATURE}",
        archive,
        f"/vsizip/{archive}/in/a b.tif",
        f"{server.url}/order.zip?{SIGNATURE}",
        f"/vsizip//vsicurl/{server.url}/order.zip",
    ):
        assert np.array_equal(read_raster(source), NOISE), source
        assert "T0KEN" not in (location := str(find_raster(source)))
        assert np.array_equal(read_raster(location), NOISE), location


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("gs://bucket/a.tif", "gs:// are not supported"),
        ("s3://key:T0/KEN@bucket/a.tif", "invalid bucket name"),
        ("http://me:T0/KEN@127.0.0.1/a.tif", "Percent-encode"),
        (Path("http://127.0.0.1/a.tif"), "as a str"),
        ("host/a.tif?sig=T0KEN", "host/a.tif does not exist"),
        ("{url}/missing.zip", "HTTP 404"),
        ("{url}/text.zip", "not a zip file"),
        ("{url}/text.tif", "not a raster"),
    ],
)
def test_invalid_location_is_explained(server, source, message):
    for name in "text.zip", "text.tif":
        (server.directory / name).write_text("<html>Please sign in</html>")
    with pytest.raises(RasterError, match=message) as error:
        read_raster(source.format(url=server.url) if isinstance(source, str) else source)
    assert "KEN" not in str(error.value)


def test_url_without_a_suffix_is_read_with_gdals_credentials(server, url, monkeypatch):
    (server.directory / "bucket/a.tif").rename(server.directory / "download")
    server.intercept = lambda request: None if "X-Key" in request.headers else 401
    with pytest.raises(RasterError, match="HTTP 401"):
        read_raster(f"{server.url}/download")
    monkeypatch.setenv("GDAL_HTTP_HEADERS", "X-Key: T0KEN")
    assert np.array_equal(read_raster(f"{server.url}/download"), NOISE)


def test_state_ignores_the_signature_and_follows_the_content(server, url):
    def read_state(source):
        with open_dataset(file := find_raster(source)) as dataset:
            return read_file_state(file, dataset)

    assert (state := read_state(f"{url}?sig=1")) == read_state(f"{url}?sig=2")
    write_raster(server.directory / "bucket/a.tif", NOISE // 2, driver="COG", blocksize=128)
    assert read_state(f"{url}?sig=2") != state


def test_pickle_is_encrypted(url):
    content = pickle.dumps(file := find_raster(f"{url}?{SIGNATURE}"))
    assert b"T0KEN" not in content
    assert pickle.loads(content) == file


@given(st.text("abc123%&=/+~_.-{}", min_size=1).filter(lambda text: text[-1] != "."))
def test_redaction_removes_any_query_and_password(token):
    text = f"Why? See https://me:{quote(token, safe='')}@host/a.tif?{token}, or 'http://b?{token}'."
    assert redact_urls(text) == "Why? See https://host/a.tif, or 'http://b'."


@pytest.mark.parametrize(
    "variables",
    [
        dict(GDAL_HTTP_HEADERS="Authorization: T0KEN"),
        dict(GDAL_HTTP_AUTH="BEARER", GDAL_HTTP_BEARER="T0KEN"),
        dict(GDAL_HTTP_USERPWD="me:T0KEN"),
        dict(GDAL_HTTP_COOKIE="session=T0KEN"),
    ],
)
def test_vrt_cannot_send_credentials_to_its_sources(
    server, other_server, url, monkeypatch, variables
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    sources = {f"/vsicurl/{other_server.url}/bucket/a.tif": (0, 0, 384, 384)}
    vrt = write_vrt(server.directory / "a.vrt", 384, sources)
    for source in vrt, f"{server.url}/a.vrt", url:
        assert np.array_equal(read_raster(source), NOISE)
    own_headers = str(server.requests[-1].headers)
    tokens = "T0KEN", "bWU6VDBLRU4="  # The second is "me:T0KEN" in Base64.
    assert any(token in own_headers for token in tokens)
    assert not any(token in str(other_server.requests) for token in tokens)


def test_remote_vrt_reads_relative_sources(server, url):
    vrt = write_vrt(server.directory / "a.vrt", 384, {"bucket/a.tif": (0, 0, 384, 384)})
    vrt.write_text(
        vrt.read_text().replace("<SourceFilename>", '<SourceFilename relativeToVRT="1">')
    )
    assert np.array_equal(read_raster(f"{server.url}/a.vrt"), NOISE)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("/vsicurl?header_file={directory}/service.tif&amp;url={url}/a", "may not refer to"),
        ("WMS:{url}", "Connection strings"),
        ("&lt;GDAL_WMS/>", "Connection strings"),
        ("{directory}/service.tif", "not a GeoTIFF"),
        ("{directory}/code.tif", "could run code"),
    ],
)
def test_vrt_with_an_unsafe_source_is_refused(server, source, message):
    directory = server.directory
    (directory / "service.tif").write_text("<GDAL_WMS></GDAL_WMS>")
    (directory / "code.tif").write_text(
        "<VRTDataset><pixelfunctionlanguage>Python</pixelfunctionlanguage></VRTDataset>"
    )
    source = source.format(directory=directory, url=server.url)
    with pytest.raises(RasterError, match=message):
        find_rasters(write_vrt(directory / "a.tif", 9, {source: (0, 0, 9, 9)}))
    assert not server.requests


def test_remote_vrt_cannot_read_a_local_file_or_pose_as_a_geotiff(server, url):
    for name in "a.vrt", "b.tif":
        write_vrt(
            server.directory / name, 384, {server.directory / "bucket/a.tif": (0, 0, 384, 384)}
        )
    with pytest.raises(RasterError, match="may not refer to the local file"):
        find_rasters(f"{server.url}/a.vrt")
    with pytest.raises(RasterError, match="not a raster"):
        read_raster(f"{server.url}/b.tif")


def test_sidecar_of_a_local_file_cannot_reach_the_network(server, url, tmp_path):
    file = write_raster(tmp_path / "local.tif", NOISE)
    write_vrt(tmp_path / "local.tif.ovr", 192, {f"/vsicurl/{url}": (0, 0, 192, 192)})
    with pytest.raises(RasterError), open_dataset(find_raster(file)) as dataset:
        dataset.read(out_shape=(3, 96, 96))
    assert not server.requests
