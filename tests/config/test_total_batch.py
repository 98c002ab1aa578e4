"""The papers' configs keep their images per optimizer step on any number of processes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config
from mmengine.dataset import DefaultSampler

from mmgdv.config.loading import load_config
from mmgdv.config.total_batch import distribute_total_batch
from mmgdv.datasets.batch_sampler import UnevenBatchSampler
from mmgdv.errors import ConfigError


def get_batch_settings(config):
    loader = config.train_dataloader
    uneven_total = loader.get("batch_sampler", {}).get("total_batch_size")
    return loader.batch_size, uneven_total, config.optim_wrapper.accumulative_counts


def test_paper_recipe_has_64_images_per_step():
    config = load_config("yolov9_gdv_s_paper")
    expected = {8: (2, None, 4), 3: (6, 16, 4), 1: (16, None, 4), 32: (1, None, 2), 48: (2, 64, 1)}
    for process_count, settings in expected.items():  # Each starts from the previous result.
        distribute_total_batch(config, process_count)
        assert get_batch_settings(config) == settings


def test_epd_recipe_rejects_more_processes_than_images():
    config = load_config("retinanet_r101_epd")
    distribute_total_batch(config, 4)
    assert get_batch_settings(config) == (1, None, 1)
    with pytest.raises(ConfigError, match=r"4 images per optimizer step.*among 8 processes"):
        distribute_total_batch(config, 8)


def test_other_configs_keep_their_batch_size_for_each_process():
    config = Config(
        dict(train_dataloader=dict(batch_size=16), optim_wrapper=dict(accumulative_counts=4))
    )
    distribute_total_batch(config, 8)
    assert get_batch_settings(config) == (16, None, 4)


@given(st.integers(2, 7), st.integers(7, 16), st.integers(1, 70))
def test_uneven_parts_form_the_batches_of_one_process(world_size, total, image_count):
    order = list(DefaultSampler(range(image_count), seed=0))
    parts = []
    for rank in range(world_size):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                "mmengine.dataset.sampler.get_dist_info", lambda rank=rank: (rank, world_size)
            )
            sampler = UnevenBatchSampler(DefaultSampler(range(image_count), seed=0), 1, total)
        parts.append(list(sampler))
        assert len(parts[-1]) == len(sampler) >= max(1, image_count // total)
    for step, batch in enumerate(zip(*parts, strict=True)):
        assert 0 < min(map(len, batch)) >= max(map(len, batch)) - 1
        if len(expected := order[step * total :][:total]) == total:
            assert sorted(index for part in batch for index in part) == sorted(expected)
