import gc
import os
import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:  # One core each, for subprocesses too.
    os.environ["OMP_NUM_THREADS"] = "1"

from support import TINY_CONFIG

import mmgdv
from mmgdv.datasets.synthetic import write_synthetic_dataset

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # Imported modules would slow each later garbage collection.


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its objects as leaked


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    """Compiled models stay out of the user's cache, and Hugging Face's stays where it is."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def marker(tmp_path, monkeypatch):
    """A mock model that finds painted markers exactly, so that the pipeline can be checked."""
    from scene_support import MarkerDetector

    finder = MarkerDetector(tmp_path / "marks.pth")
    monkeypatch.setattr("mmgdv.inference.jobs.load_scene_model", lambda *_: finder.build_model())
    monkeypatch.setattr("mmgdv.inference.tiling.BLOCK_PX", 384)
    return finder


@pytest.fixture
def open_page(tmp_path):
    """Opens a copy of a page in Chromium, and checks that it needs no other file."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    def open_file(file):
        uri = Path(shutil.copy(file, tempfile.mkdtemp(dir=tmp_path))).as_uri()
        page, requests = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(uri)
        assert requests == [uri]
        assert page.locator("b, i, u, script").count() == 0  # The tests' names hold such tags.
        return page

    with sync_playwright() as driver:
        yield open_file


@pytest.fixture
def real_data():
    if not Path(os.environ.get("MMGDV_TEST_DATA", "unset")).is_dir():
        pytest.skip("MMGDV_TEST_DATA does not name a directory")
    return Path(os.environ["MMGDV_TEST_DATA"])


@pytest.fixture
def yolo_scope():
    from mmengine.registry import DefaultScope

    with DefaultScope.overwrite_default_scope("mmyolo"):
        yield


def build_once(tmp_path_factory, name, build):
    """Call ``build(directory)`` in one of pytest's workers, and return its result in each.

    If MMGDV_TEST_CACHE names a directory, results are kept there for later runs of pytest.
    """
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    directory = Path(os.environ.get("MMGDV_TEST_CACHE", root), f"shared-{name}")
    with FileLock(directory.with_suffix(".lock")):
        if not (result := directory.with_suffix(".pickle")).exists():
            shutil.rmtree(directory, ignore_errors=True)  # of an interrupted build
            directory.mkdir()
            result.write_bytes(pickle.dumps(build(directory)))
    return pickle.loads(result.read_bytes())


@pytest.fixture(scope="session")
def towers(tmp_path_factory):
    def write_images(directory):
        write_synthetic_dataset(directory, dict(train=64, val=12, test=16), 64, seed=0)
        return directory

    return build_once(tmp_path_factory, "towers", write_images)


@pytest.fixture(scope="session")
def trained(towers, tmp_path_factory):
    """A tiny model that has converged enough for its scores to reveal errors."""
    train = partial(mmgdv.train, TINY_CONFIG, towers, epochs=40, gsd=0.5)
    return build_once(tmp_path_factory, "run", train)
