"""Hooks that save each rank's state, and runs that share one launch of the ranks."""

import shutil
from pathlib import Path

import torch
from mmengine.dist import barrier, is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint


@HOOKS.register_module()
class RankWeightsHook(Hook):
    def after_train(self, runner):
        state = dict(runner.detector.state_dict(), step=torch.tensor(runner.iter))
        torch.save(state, f"{runner.work_dir}/rank{runner.rank}.pth")


@HOOKS.register_module()
class UpdateRecorderHook(Hook):
    """Saves the change of the parameters, with frozen batch norm statistics."""

    def before_train(self, runner):
        self.initial, self.image_count = flatten_parameters(runner.model), 0

    def before_train_iter(self, runner, batch_idx, data_batch):
        self.image_count += len(data_batch["inputs"])
        for module in runner.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d | torch.nn.SyncBatchNorm):
                module.eval()

    def after_train(self, runner):
        update = flatten_parameters(runner.model) - self.initial
        torch.save((update, self.image_count), f"{runner.work_dir}/update{runner.rank}.pth")


def flatten_parameters(model):
    return torch.cat([parameter.detach().flatten().cpu() for parameter in model.parameters()])


def train_and_resume(config, data):
    """Train for two epochs in ``run``, and resume a copy in ``resumed`` with a time budget."""
    options = dict(cfg_options=dict(custom_hooks=[dict(type="RankWeightsHook")]))
    mmgdv.train(config, data, "run", epochs=2, **options)
    if is_main_process():
        shutil.copytree("run", "resumed")
    barrier()
    seconds = read_checkpoint(Path("run/last.pth")).resume_state["loop"]["seconds_used"]
    mmgdv.train(config, data, "resumed", resume=True, minutes=(seconds + 8) / 60, **options)
