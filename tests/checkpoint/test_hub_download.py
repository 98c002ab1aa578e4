"""Downloads with Hugging Face's real client, from a server that the test starts on loopback."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from executor_support import wait_until
from huggingface_hub import constants
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

from mmgdv.checkpoint import hub_download
from mmgdv.checkpoint.converters.imagenet import download_weights
from mmgdv.errors import CheckpointError

CONTENT = bytes(range(256)) * 4000  # 1.024 MB
CHUNK_BYTES = 1 << 17


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.before_response(self.command, 0)
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        for offset in range(0, len(CONTENT), CHUNK_BYTES):
            self.wfile.write(CONTENT[offset : offset + CHUNK_BYTES])
            self.server.before_response(self.command, offset + CHUNK_BYTES)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The server. It calls its ``before_response(method, sent_bytes)`` before it sends more.

    Its ``clock`` replaces that of the timeout, so that a loaded machine cannot cause one.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.clock, server.released = 0, threading.Event()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    download = partial(huggingface_hub.hf_hub_download, token=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    assert huggingface_hub.hf_hub_url("timm/mock", "file").startswith(endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 50)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 50)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(hub_download, "time", SimpleNamespace(monotonic=lambda: server.clock))
    monkeypatch.setattr(hub_download, "_POLL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr("mmgdv.utils.progress._LOG_INTERVAL_SECONDS", 0)
    other_threads = set(threading.enumerate())
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.released.set()
    for thread in set(threading.enumerate()) - other_threads:
        if "download_file" in thread.name:
            thread.join()
    server.shutdown()
    server.server_close()


def wait_for_message(capsys, text):
    wait_until(lambda: text in capsys.readouterr().err, 30)


@pytest.mark.parametrize(
    ("stall_point", "progress"),
    [(("HEAD", 0), "Waiting for Hugging Face"), (("GET", 4 * CHUNK_BYTES), "0.5 of 1.0 MB")],
)
def test_stalled_download_shows_progress_and_times_out(hub, capsys, stall_point, progress):
    hub.before_response = lambda *point: point == stall_point and hub.released.wait()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(download_weights, "timm/mock")
        wait_for_message(capsys, progress)
        hub.clock = 61
        message = r"timm/mock .*no data arrived for 60 s.*--weights FILE"
        with pytest.raises(CheckpointError, match=message):
            result.result()


def test_slow_download_completes_once_for_concurrent_callers(hub, capsys):
    """It takes 400 s, with no pause of 60 s. The second caller only waits for the first."""
    methods = []

    def delay_response(method, sent_bytes):
        methods.append((method, sent_bytes))
        if 0 < sent_bytes < len(CONTENT):
            wait_for_message(capsys, f"{sent_bytes / len(CONTENT):4.0%}")
            hub.clock += 57

    hub.before_response = delay_response
    with ThreadPoolExecutor() as pool:
        files = list(pool.map(download_weights, ["timm/mock"] * 2))
    assert [file.read_bytes() for file in files] == [CONTENT] * 2
    assert methods.count(("GET", 0)) == 1
    methods.clear()
    assert (download_weights("timm/mock"), methods) == (files[0], [])


def test_xet_transfer_counts_as_progress_before_it_is_written():
    counter = hub_download._ByteCounter()
    options = dict(total=900, log_level=0, tqdm_class=partial(hub_download._TqdmAdapter, counter))
    rates = dict(total_bytes_completion_rate=1, total_transfer_bytes_completion_rate=1)
    with XetDownloadProgressReporter(reconstruction_desc="", **options) as reporter:
        for written, transferred in (0, 300), (100, 500):
            counts = dict(total_bytes_completed=written, total_transfer_bytes_completed=transferred)
            reporter.update_progress(SimpleNamespace(total_bytes=900, **counts, **rates))
            assert (counter.received, counter.total) == (transferred, 900)
