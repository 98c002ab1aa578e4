"""The guides' own files and commands, on generated data and with short runs."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import powerline_support
import pytest
import scene_support
import shapely
import support
from affine import Affine

import mmgdv
from mmgdv.cli import main
from mmgdv.datasets.synthetic import generate_synthetic_scene
from mmgdv.executors.dispatch import run_in_process
from mmgdv.review_app.server import ReviewServer
from mmgdv.review_app.tower_table import Edit, TowerState

DOCS = support.ROOT / "docs"


@pytest.fixture(autouse=True)
def use_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_guide(page, replacements):
    """Save each code block that begins with a file name, and run each command."""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
        if kind == "python":
            Path(re.match(r"# (\w+\.py)", block)[1]).write_text(block)
        for line in block.splitlines() if kind == "sh" else ():
            for original, replacement in replacements.items():
                line = line.replace(original, replacement)
            program, *arguments = shlex.split(line)
            assert (program, main(arguments)) == ("mmgdv", 0), line


def test_researcher_guide(monkeypatch):
    monkeypatch.setattr("mmgdv.executors.local.run_in_workers", run_in_process)
    support.write_yolo(Path("labelled"), support.make_tiles(10))
    replacements = {
        "--minutes 5": "--epochs 1",
        "--rounds 10": "--rounds 1",
        "--epochs 100": "--epochs 0",
        "--dry-run": "--dry-run --detectors gated",  # Timing each detector takes seconds.
    }
    for split in ("val", "test"):  # in place of running train_peer.py
        support.write_file(Path(f"peer/round-1-{split}/predictions.json"), "[]")
    run_guide("guide-researcher.md", replacements)
    for file in ("labelled-contact-sheet.jpg", "first.jpg", "runs/first/curves.png"):
        assert Path(file).exists()
    table = Path("studies/gate/tables.tex").read_text("utf-8")
    assert all(rf"{name} less gated &" in table for name in (r"yolov9\_s", r"yolo11\_s"))
    assert "yolo26s less gated &" in table
    jobs = Path("studies/gate/jobs")
    gated, plain = (mmgdv.info(next(jobs.glob(f"{n}/*/best.pth"))) for n in ("gated", "yolov9_s"))
    assert gated.params - plain.params == 256 * 256 + 256


def test_analyst_guide(monkeypatch):
    """A line of 12 towers runs through four scenes. The register lacks one, and goes on beyond."""
    rng, gsd_m = np.random.default_rng(0), 0.2
    transform = scene_support.UTM_TRANSFORM @ Affine.scale(gsd_m)

    def write_scene(file, tower_xy, west):
        """Return the boxes in metres from the origin of `UTM_TRANSFORM`."""
        bgr, boxes = generate_synthetic_scene(512, np.array(tower_xy, float), rng)
        scene_support.write_raster(
            Path(file), bgr[..., ::-1], transform @ Affine.translation(west, 0)
        )
        return np.add(boxes, (west, 0, west, 0)) * gsd_m

    lattice = [(x, y) for x in range(64, 512, 128) for y in range(64, 512, 128)]
    samples = [write_scene(f"sample-scenes/{n}.tif", lattice, 5000 * (n + 1)) for n in range(4)]
    row = [(x, 250) for x in range(85, 512, 170)]
    boxes = np.concatenate([write_scene(f"scenes/{n}.tif", row, 512 * n) for n in range(4)])
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 * (1, -1)
    workbook = openpyxl.Workbook()
    workbook.active.append(["Tower No.", "Longitude", "Latitude"])
    for number, lonlat in enumerate(
        powerline_support.local_to_crs([*centres[1:], (500, -50)], "EPSG:4326"), 1
    ):
        workbook.active.append([f"T{number}", *lonlat])
    workbook.save("register.xlsx")

    def review_sample(server):
        """Decide each detection in the sample and add the missed towers, as a user would."""
        session, truth = server._session, scene_support.boxes_to_map(np.concatenate(samples))
        if session.file.name != "sample.gpkg":
            return
        edits, is_found = [], np.zeros(len(truth), bool)
        for item in session.read_candidates(session.build_queue("", None, None)["ids"]):
            state = TowerState(**item["state"])
            is_found |= (is_inside := shapely.contains_xy(truth, state.x, state.y))
            status = "accepted" if is_inside.any() else "rejected"
            edits.append(Edit(item["id"], state, TowerState(state.x, state.y, "DT", status)))
        for x, y in shapely.get_coordinates(shapely.centroid(truth[~is_found])):
            edits.append(Edit(None, None, TowerState(x, y, "DT", "accepted")))
        session.apply_edits(edits)

    monkeypatch.setattr(ReviewServer, "wait", review_sample)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    workers = "--cfg-options train_dataloader.num_workers=0 val_dataloader.num_workers=0"
    replacements = {
        "--score 0.3": "--score 0.1",  # These scenes have few false positives to reject.
        "data chip": "data chip --size 128",
        "--work-dir model": f"--work-dir model --epochs 8 {workers}",
        "--work-dir second-model": f"--work-dir second-model --epochs 0 {workers}",
    }
    run_guide("guide-analyst.md", replacements)
    before, _, after = json.loads(Path("model/run.json").read_bytes())["history"]["fine_tuning"]
    assert after["F1"] > before["F1"]
    assert mmgdv.info("model").classes == ["DT", "TT"]
    rows = csv.DictReader(Path("changes.csv").read_text("utf-8-sig").splitlines())
    statuses = {row["register_id"]: row["status"] for row in rows}
    assert (statuses[""], statuses["T12"]) == ("new", "not_covered")
    assert list(statuses.values()).count("matched") >= 9
    assert len(scene_support.read_layer("lines.gpkg", "spans")[0]) >= 8
    assert all(map(Path.exists, map(Path, ["towers.gpkg.html", "towers.kmz", "second-model"])))


def test_architecture_page_example():
    run_guide("architecture.md", {})
    assert mmgdv.info("atss.py", classes=80, size=64).params / 1e6 == pytest.approx(32.2, abs=0.15)


def test_doc_links_resolve():
    for page in [
        support.ROOT / "README.md",
        *DOCS.glob("*.md"),
        *support.ROOT.glob("projects/*/README.md"),
    ]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                known = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in known, f"{page.name}: {path}#{anchor}"
