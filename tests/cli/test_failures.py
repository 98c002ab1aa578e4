"""Full disks, read-only directories, Ctrl-C, truncated files and expansion bombs."""

import json
import os
import resource
import shutil
import struct
import zipfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import powerline_support
import pytest
import scene_support
import support
import torch

from mmgdv.cli import main

STORED = support.ROOT / "tests" / "stored" / "format-1"
WRITERS = {
    "sheet.jpg": "data check data --overwrite --sheet",
    "tiles": "data chip scene.tif --labels towers.gpkg --box 20 --size 64 --out",
    "new-run": "train plus.py --data data --epochs 1 --work-dir",
    "scores.json": "test run --data data --overwrite --json",
    "info.json": "info run --size 64 --overwrite --json",
    "study": "benchmark study.py --data data --work-dir",
    "model.onnx": "export run --overwrite --out",
    "found.gpkg": "detect model.onnx scene.tif --overwrite --out",
    "lines.gpkg": "lines towers.gpkg --overwrite --out",
    "changes.csv": "compare towers.gpkg towers.gpkg --overwrite --out",
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    scene_support.write_raster(Path("scene.tif"), scene_support.draw_markers())
    powerline_support.write_towers(
        "towers.gpkg", powerline_support.make_straight_line((50, -50), (60, -50), 7)
    )


@contextmanager
def mock_full_disk(patch):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, original_limits[1]))
    try:
        yield 1, "Cannot write"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


@contextmanager
def mock_read_only(patch):
    """Patch ``os.access``, since file permissions do not apply to root."""
    patch.setattr(
        os, "access", lambda path, mode: not (mode & os.W_OK and "out" in Path(path).parts)
    )
    yield 1, "is read-only"


@contextmanager
def mock_interrupt(patch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    patch.setattr(os, "fsync", interrupt)
    yield 130, "mmgdv: stopped."


@pytest.mark.parametrize("mock_failure", [mock_full_disk, mock_read_only, mock_interrupt])
@pytest.mark.parametrize("name", WRITERS)
def test_write_failure_is_reported_and_preserves_files(name, mock_failure, monkeypatch, capsys):
    Path("out").mkdir()
    if "." in name:
        Path("out", name).write_text('{"earlier": "result"}')
    before = support.hash_directory_files(Path())
    with monkeypatch.context() as patch, mock_failure(patch) as (status, message):
        assert main([*WRITERS[name].split(), f"out/{name}"]) == status
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert before.items() <= support.hash_directory_files(Path()).items()
    assert not list(Path().rglob("*.partial"))


@pytest.mark.parametrize(
    "command",
    [
        "test cut.pth",
        "info cut.pth",
        "export cut.pth --out new.onnx",
        "detect cut.pth scene.tif --out new.gpkg",
        "train plus.py --data data --weights cut.pth",
        "train plus.py --data data --resume cut.pth",
        "benchmark study.py --data data --weights cut.pth",
    ],
)
def test_truncated_checkpoint_is_reported(command, capsys):
    content = Path("run/best.pth").read_bytes()
    for size in (0, 10, len(content) // 2, len(content) - 30):
        Path("cut.pth").write_bytes(content[:size])
        assert main(command.split()) == 1
        assert "cut.pth is truncated" in capsys.readouterr().err


def test_legacy_pytorch_format_is_reported(capsys):
    torch.save(dict(model=Path("code")), "old.pth", _use_new_zipfile_serialization=False)
    assert main(["info", "old.pth"]) == 1
    assert "old.pth is in the format of PyTorch before 1.6" in capsys.readouterr().err


def add_nested_entities(root, body):
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    return f'<?xml version="1.0"?><!DOCTYPE {root} [<!ENTITY e0 "ha">{levels}]>{body}'


def build_oversized_png(side):
    def encode_chunk(content):
        return struct.pack(f">I{len(content)}sI", len(content) - 4, content, zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + encode_chunk(header)
        + encode_chunk(b"IDAT" + zlib.compress(bytes(999)))
    )


def test_expansion_bombs_are_rejected_within_a_memory_limit():
    nested, entity = "[" * 1_000_000 + "]" * 1_000_000, "&e10;"
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(10))
    worksheet = f"<worksheet><sheetData><row><c><v>{entity}</v></c></row></sheetData></worksheet>"
    labels = {
        "a/huge.png": build_oversized_png(60_000),
        "b/nested.json": f'{{"images": {nested}, "categories": []}}',
        "c/entities.xml": add_nested_entities("annotation", f"<annotation>{entity}</annotation>"),
        "d/aliases.yaml": f"a0: &a0 ha\n{aliases}names: *a10\ntrain: *a10",
    }
    layers = {
        "nested.geojson": f'{{"type": "FeatureCollection", "features": {nested}}}',
        "entities.kml": add_nested_entities(
            "kml", f"<kml><Placemark><name>{entity}</name></Placemark></kml>"
        ),
        "entities.osm": add_nested_entities(
            "osm", f'<osm version="0.6"><node id="{entity}"/></osm>'
        ),
    }
    rasters = {
        "huge.png": build_oversized_png(3_000_000),
        "entities.vrt": add_nested_entities("VRTDataset", f"<VRTDataset>{entity}</VRTDataset>"),
    }
    for name, content in (labels | layers | rasters).items():
        support.write_file(Path(name), content)
    support.write_file(Path("a/huge.txt"), "0 0.5 0.5 0.1 0.1")
    openpyxl.Workbook().save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("entities.xlsx", "w") as archive:
        for part in plain.namelist():
            archive.writestr(
                part,
                add_nested_entities("worksheet", worksheet)
                if "sheet1" in part
                else plain.read(part),
            )
    commands = {
        **{name: f"data check {name[0]}" for name in labels},
        **{name: f"lines {name} --out new.gpkg" for name in (*layers, "entities.xlsx")},
        **{n: f"data chip {n} --labels towers.gpkg --box 9 --out new" for n in rasters},
    }
    script = f"""
import contextlib, io, json, resource
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from mmgdv.cli import main
for command in {list(commands.values())}:
    with contextlib.redirect_stdout(output := io.StringIO()), contextlib.redirect_stderr(output):
        status = main(command.split())
    print(json.dumps([status, output.getvalue()]))
"""
    process = support.run_python("-c", script, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})
    assert process.returncode == 0, process.stderr
    for name, line in zip(commands, process.stdout.splitlines(), strict=True):
        status, output = json.loads(line)
        assert (status, Path(name).name in output, "memory" in output) == (1, True, False), output
