"""Each remote source over TLS, from a loopback server whose certificate a private CA signed."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import cv2
import numpy as np
import pytest
import shapely
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from remote_support import build_stac_item, serve_directory
from scene_support import write_raster

from mmgdv.errors import RasterError
from mmgdv.raster.discovery import find_rasters
from mmgdv.raster.io import call_gdal, open_dataset
from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer

PIXELS = np.full((256, 256, 3), 99, np.uint8)
AOI = Layer("aoi", np.array([shapely.box(10, 45, 10.0001, 45.0001)]), {}, LONLAT)
PEM = serialization.Encoding.PEM


def create_certificate(name, key, ca_key, extensions):
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=ca"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(1),
        not_valid_after=now + timedelta(1),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(PEM)


def create_tls_context(directory):
    """Return a server's context for 127.0.0.1, and write the CA's certificate to ``ca.pem``."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_extensions = [
        x509.BasicConstraints(ca=True, path_length=0),
        x509.KeyUsage(*[False] * 5, True, *[False] * 3),  # only key_cert_sign
        x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key()),
    ]
    extensions = [
        x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
    ]
    (directory / "ca.pem").write_bytes(create_certificate("ca", ca_key, ca_key, ca_extensions))
    (file := directory / "server.pem").write_bytes(
        key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + create_certificate("server", key, ca_key, extensions)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


def read_first_pixel(source):
    (file,) = find_rasters(source, AOI, 1.0).values()
    with open_dataset(file) as dataset:
        return call_gdal(file, dataset.read)[:3, 0, 0].tolist()


@pytest.mark.parametrize(
    "source",
    [
        "{url}/bucket/a.tif?sig=T0KEN",
        "{url}/item.json?sig=T0KEN",
        "{url}/tile.png?sig=T0KEN&z={z}&x={x}&y={y}",
        "s3://bucket/a.tif",
    ],
)
def test_private_ca_is_trusted_only_with_curl_ca_bundle(server, tmp_path, monkeypatch, source):
    write_raster(server.directory / "bucket/a.tif", PIXELS)
    cv2.imwrite(server.directory / "tile.png", PIXELS)
    item = build_stac_item("a", "bucket/a.tif", (9, 44, 11, 46))
    for name in "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE":
        monkeypatch.delenv(name, raising=False)
    with serve_directory(server.directory, tls_context=create_tls_context(tmp_path)) as tls_server:
        tls_server.intercept = lambda request: item if request.path == "/item.json" else None
        monkeypatch.setenv("AWS_S3_ENDPOINT", tls_server.url.removeprefix("https://"))
        monkeypatch.setenv("AWS_HTTPS", "YES")
        monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
        source = source.replace("{url}", tls_server.url)
        with pytest.raises(RasterError, match="not trusted; set CURL_CA_BUNDLE") as error:
            read_first_pixel(source)
        assert "T0KEN" not in str(error.value)
        assert not tls_server.requests
        monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert read_first_pixel(source) == [99] * 3
