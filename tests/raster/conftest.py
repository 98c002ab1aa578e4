import os

import pytest
from remote_support import serve_directory


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server of ``tmp_path / "www"``, which is also the only AWS endpoint."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GDAL_HTTP_"))]:
        monkeypatch.delenv(name)
    with serve_directory(tmp_path / "www") as server:
        for name, value in dict(
            HOME=str(tmp_path),
            no_proxy="127.0.0.1",
            GDAL_HTTP_RETRY_DELAY="0.001",
            AWS_S3_ENDPOINT=server.url.removeprefix("http://"),
            AWS_HTTPS="NO",
            AWS_VIRTUAL_HOSTING="FALSE",
            CPL_AWS_EC2_API_ROOT_URL=f"{server.url}/instance-metadata",
        ).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def other_server(tmp_path):
    """A second origin, which serves the same directory."""
    with serve_directory(tmp_path / "www") as server:
        yield server
