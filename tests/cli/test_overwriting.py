"""Without --overwrite, no command changes a file that it did not write."""

import io
import json
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import cv2
import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st

import mmgdv
from mmgdv.cli import main, mmdet_style
from mmgdv.errors import OutputError
from mmgdv.utils.fileio import lock_directory, stage_directory

STORED = support.ROOT / "tests" / "stored" / "format-1"
MODEL, DATA = STORED / "run" / "best.pth", STORED / "data"
USER_FILES = {
    "register.geojson": json.dumps(dict(type="FeatureCollection", features=[])),
    "notes.json": json.dumps(dict(AP50=0.9, scored="by me", author="me")),
    "rows.json": json.dumps([dict(image_id=1, category_id=1, bbox=[0, 0, 1, 1], score=1)]),
    "photo.jpg": cv2.imencode(".jpg", support.make_noise_image(0))[1].tobytes(),
    "study.json": json.dumps(dict(format_version=1)),
    "results.csv": "a,b\n",
    "mine.pkl": b"\x80\x04N.",
}
COMMANDS = (
    "data check {data} --json {file}",
    "data check {data} --sheet {file}",
    "test {model} --data {data} --json {file}",
    "test {model} --data {data} --predictions {file}",
    "test {model} --data {data} --picture {file}",
    "info {model} --json {file}",
    "export {model} --out {file}",
    "detect {model} {image} --out {file}",
    "lines {layer} --out {file}",
    "compare {layer} {layer} --out {file}",
    "train {config} --data {data} --work-dir {file}",
    "benchmark quick --detectors {config} --data {data} --work-dir {directory}",
)


@pytest.mark.parametrize("command", COMMANDS)
@settings(max_examples=len(USER_FILES))
@given(name=st.sampled_from(list(USER_FILES)))
def test_a_users_file_is_never_replaced(command, name):
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        for file_name, content in USER_FILES.items():
            support.write_file(directory / file_name, content)
        support.write_file(directory / "towers.csv", "lon,lat\n10,50\n10.003,50\n10.006,50\n")
        before = support.hash_directory_files(directory)
        paths = dict(data=DATA, model=MODEL, config=support.TINY_CONFIG, directory=directory)
        paths |= dict(
            layer=directory / "towers.csv", file=directory / name, image=next(DATA.rglob("*.jpg"))
        )
        with redirect_stderr(io.StringIO()) as stderr:
            assert main([word.format(**paths) for word in command.split()]) == 1
        assert temp_directory in stderr.getvalue().rpartition("mmgdv: error")[2]
        assert support.hash_directory_files(directory) == before


def test_resume_keeps_a_users_split_file(tmp_path):
    file = support.write_file(tmp_path / "split.json", '{"train": ["a.jpg"], "val": ["b.jpg"]}')
    with pytest.raises(OutputError, match=r"split\.json is not the split of this run"):
        mmgdv.train(support.TINY_CONFIG, DATA, tmp_path, epochs=1, resume=True)
    assert "a.jpg" in file.read_text()


@pytest.mark.parametrize("name", ["map.jpg", "register.csv", "towers.gpkg.html", "run/best.pth"])
def test_demo_keeps_a_users_files(tmp_path, name):
    support.write_file(tmp_path / name, "mine")
    before = support.hash_directory_files(tmp_path)
    assert main(["demo", "--out", str(tmp_path)]) == 1
    assert support.hash_directory_files(tmp_path) == before


@pytest.mark.parametrize("suffix", ["jpg", "png", "pdf", "svg"])
def test_an_option_replaces_only_its_own_result(tmp_path, suffix, capsys):
    data = support.write_coco(tmp_path / "data", support.make_tiles(1))
    sample_grid, report = (
        support.write_file(tmp_path / f"a.{suffix}", "mine"),
        support.write_file(tmp_path / "a.json", "{}"),
    )
    command = ["data", "check", str(data), "--sheet", str(sample_grid), "--json", str(report)]
    assert [main(command), main([*command, "--overwrite"]), main(command)] == [1, 0, 0]
    assert main(["info", str(support.TINY_CONFIG), "--json", str(report)]) == 1
    assert capsys.readouterr().err.count("or pass --overwrite") == 2


def test_default_sample_grid_path_avoids_a_users_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    photo = support.write_file(tmp_path / "data-contact-sheet.jpg", "mine")
    assert (
        main(["data", "check", str(support.write_coco(Path("data"), support.make_tiles(1)))]) == 0
    )
    assert photo.read_text() == "mine"


def test_mmdetections_outputs_keep_a_users_files(tmp_path, capsys):
    support.write_file(tmp_path / "mine.pkl", "mine")
    support.write_file(tmp_path / "photos" / next(DATA.rglob("*test*.jpg")).name, "mine")
    before = support.hash_directory_files(tmp_path)
    for option, name in (("--out", "mine.pkl"), ("--show-dir", "photos")):
        arguments = [support.TINY_CONFIG, MODEL, "--data", DATA, "--work-dir", tmp_path / "log"]
        assert mmdet_style.run_test_tool(list(map(str, [*arguments, option, tmp_path / name]))) == 1
        assert "or pass --overwrite" in capsys.readouterr().err
    assert support.hash_directory_files(tmp_path) == before


def test_a_rerun_removes_only_the_partial_directories_of_killed_runs(tmp_path):
    support.write_file(tmp_path / ".tiles.1.partial" / "images" / "a.png", "left by a kill")
    support.write_file(tmp_path / ".other.1.partial" / "a.png", "of another output")
    with (
        lock_directory(tmp_path / ".tiles.2.partial"),
        stage_directory(tmp_path / "tiles") as partial,
    ):
        support.write_file(partial / "train.json", "{}")
    remaining = {path.name for path in tmp_path.iterdir()}
    assert remaining == {"tiles", ".tiles.2.partial", ".other.1.partial"}
    assert [file.name for file in (tmp_path / "tiles").iterdir()] == ["train.json"]
