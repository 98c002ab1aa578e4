import sys
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from support import TINY_CONFIG, make_tiles, write_file, write_yolo

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.errors import CheckpointError, OutputError


def write_edited_checkpoint(trained, file, edit):
    content = torch.load(trained.checkpoint, weights_only=True)
    edit(content)
    torch.save(content, file)
    return file


def write_checkpoint_with_config(trained, file, options=None, extra_source=""):
    config = read_checkpoint(trained.checkpoint).parse_config()
    config.merge_from_dict(options or {})
    return write_edited_checkpoint(
        trained, file, lambda c: c["meta"].update(cfg=f"{config.pretty_text}\n{extra_source}")
    )


def test_mmengine_checkpoint_loads_with_the_restricted_unpickler(trained, towers, tmp_path):
    """MMEngine's Runner writes it, which also verifies that it can run the saved config."""
    from mmengine.runner import Runner

    config = Config.fromfile(trained.config)
    config.work_dir, config.load_from = str(tmp_path), str(trained.checkpoint)
    config.train_cfg, config.val_cfg = dict(by_epoch=True, max_epochs=1), {}
    config.default_hooks = {}
    config.optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.0))
    Runner.from_cfg(config).train()
    mmengine_file = tmp_path / "epoch_1.pth"
    assert any(
        "HistoryBuffer" in n
        for n in torch.serialization.get_unsafe_globals_in_checkpoint(mmengine_file)
    )
    assert mmgdv.test(mmengine_file, towers).AP50 > 0.3
    assert mmgdv.info(mmengine_file).classes == ["tower"]


def test_bare_state_dict_requires_a_config(trained, towers, tmp_path):
    torch.save(read_checkpoint(trained.checkpoint).weights, bare := tmp_path / "bare.pth")
    with pytest.raises(CheckpointError, match="--config"):
        mmgdv.test(bare, towers)
    assert mmgdv.test(bare, towers, config=TINY_CONFIG).AP == mmgdv.test(trained.checkpoint).AP


def test_shape_mismatch_error_names_the_tensor(trained, tmp_path):
    two_class_file = write_edited_checkpoint(
        trained,
        tmp_path / "a.pth",
        lambda c: c["meta"]["dataset_meta"].update(classes=("tower", "pole")),
    )
    with pytest.raises(
        CheckpointError, match=r"class_towers\.0\.2\.weight is \[1, 32, 1, 1\] in the file and \[2,"
    ):
        mmgdv.test(two_class_file)


def test_truncated_invalid_and_newer_files_are_rejected(trained, tmp_path):
    with pytest.raises(CheckpointError, match=r"partial\.pth is truncated"):
        mmgdv.info(write_file(tmp_path / "partial.pth", trained.checkpoint.read_bytes()[:-5000]))
    with pytest.raises(CheckpointError, match="not a checkpoint"):
        mmgdv.info(write_file(tmp_path / "page.pth", "<html>"))
    newer = write_edited_checkpoint(
        trained, tmp_path / "new.pth", lambda c: c["meta"]["mmgdv"].update(format_version=2)
    )
    with pytest.raises(CheckpointError, match=r"format version 2.*Upgrade"):
        mmgdv.info(newer)


def test_code_in_the_pickle_is_not_executed(trained, towers, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    file = write_edited_checkpoint(
        trained, tmp_path / "bad.pth", lambda content: content.update(extra=Payload())
    )
    for call in (
        lambda: mmgdv.info(file),
        lambda: mmgdv.test(file),
        lambda: mmgdv.train(TINY_CONFIG, towers, tmp_path / "a", weights=file),
        lambda: mmgdv.train(TINY_CONFIG, towers, tmp_path / "b", resume=file),
    ):
        with pytest.raises(CheckpointError, match="Nothing in it was run"):
            call()
    assert not (tmp_path / "ran").exists()


CREATE_FILE_CODE = "open('ran', 'w')"
TEST_PIPELINE = "test_dataloader.dataset.pipeline"


@pytest.mark.parametrize(
    ("options", "extra_source"),
    [
        ({}, CREATE_FILE_CODE),
        ({}, f"x = {CREATE_FILE_CODE}"),
        ({}, "import side_effect"),
        ({"default_scope": "side_effect"}, ""),
        ({"model.neck._scope_": "side_effect"}, ""),
        ({"model.neck.attention.type": "side_effect"}, ""),
        ({"model.neck.attention.type": "side_effect.Block"}, ""),
        (
            {"model.bbox_head.loss_dfl": dict(_delete_=True, type="io.open", file="ran", mode="w")},
            "",
        ),
        ({"model.test_cfg.nms.type": CREATE_FILE_CODE}, ""),
        (
            {
                "model.train_cfg.assigner": dict(
                    _delete_=True, type="mmdet.CameraMotionCompensation", warp_mode=CREATE_FILE_CODE
                )
            },
            "",
        ),
        (
            {
                TEST_PIPELINE: [
                    dict(type="RandomResize", scale=(64, 64), resize_type="side_effect.Block")
                ]
            },
            "",
        ),
    ],
    ids=range(11),
)
def test_code_in_the_stored_config_is_not_executed(
    trained, tmp_path, monkeypatch, options, extra_source
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(write_file(tmp_path / "side_effect.py", CREATE_FILE_CODE).parent)
    with pytest.raises(CheckpointError, match=r"Nothing .* run"):
        mmgdv.test(
            write_checkpoint_with_config(trained, tmp_path / "bad.pth", options, extra_source)
        )
    assert not (tmp_path / "ran").exists()


def test_stored_imports_and_hooks_are_ignored(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(write_file(tmp_path / "side_effect.py", CREATE_FILE_CODE).parent)
    options = dict(
        custom_imports=dict(imports=["side_effect"]),
        custom_hooks=[dict(type="io.open", file="ran", mode="w")],
    )
    assert (
        mmgdv.test(write_checkpoint_with_config(trained, tmp_path / "a.pth", options)).images == 16
    )
    assert not (tmp_path / "ran").exists()


def test_custom_block_requires_the_import_option(tmp_path, monkeypatch):
    from mmgdv.registry import MODELS

    block = "from torch import nn\nfrom mmgdv.registry import MODELS\n"
    block += "@MODELS.register_module()\nclass CustomBlock(nn.Identity): ..."
    monkeypatch.chdir(write_file(tmp_path / "custom_blocks.py", block).parent)
    config = f"_base_ = {str(TINY_CONFIG)!r}\ncustom_imports = dict(imports=['custom_blocks'])\n"
    config += "model = dict(neck=dict(attention=dict(type='mmgdv.CustomBlock')))"
    data = write_yolo(tmp_path / "data", make_tiles(6))
    result = mmgdv.train(write_file(tmp_path / "custom.py", config), data, "run", epochs=1)

    del MODELS.module_dict["CustomBlock"], sys.modules["custom_blocks"]
    with pytest.raises(
        CheckpointError, match=r"mmgdv\.CustomBlock.*--import MODULE.*custom_blocks"
    ):
        mmgdv.test(result.checkpoint)
    assert mmgdv.test(result.checkpoint, imports=["custom_blocks"]).images == 1


def test_output_never_overwrites_the_input_config(trained, tmp_path):
    Config.fromfile(trained.config).dump(file := tmp_path / "custom.json")
    before = file.read_bytes()
    with pytest.raises(OutputError, match="is an input or another output"):
        mmgdv.info(file, json=file)
    with pytest.raises(OutputError, match="is an input or another output"):
        mmgdv.test(trained.checkpoint, config=file, predictions=file)
    assert file.read_bytes() == before
