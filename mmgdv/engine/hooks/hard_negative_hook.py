"""Hard-negative mining, which makes later crops revisit the model's false positives."""

from collections.abc import Sequence

import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from mmgdv.datasets.hard_negatives import HardNegatives
from mmgdv.engine.loops import BudgetLoop, get_budget_loop
from mmgdv.engine.val_loop import use_fused_model
from mmgdv.registry import HOOKS

_MARGIN = 0.25  # The fraction of its size by which a ground-truth box is expanded on each side.


@HOOKS.register_module()
class HardNegativeHook(Hook):
    """Runs the model on the training images, and stores its false positives in `negatives`.

    Args:
        milestones: The fractions of the run after which it mines, at the start of an epoch.
        min_epochs: The minimum number of epochs between passes. A pass costs about two epochs.
    """

    negatives: HardNegatives

    def __init__(self, milestones: Sequence[float] = (0.3, 0.6), min_epochs: int = 3) -> None:
        self.milestones, self.min_epochs = milestones, min_epochs

    def before_train(self, runner: Runner) -> None:
        self.negatives = runner.train_dataloader.dataset.enable_hard_negatives()

    @torch.no_grad()
    def before_train_epoch(self, runner: Runner) -> None:
        loop, dataset = get_budget_loop(runner), runner.train_dataloader.dataset
        if not self._is_mining_due(loop):
            return
        pipeline = Compose(runner.cfg.val_dataloader.dataset.pipeline)
        table = torch.zeros_like(self.negatives.table)
        with use_fused_model(runner):
            for index in range(runner.rank, len(dataset), runner.world_size):
                info = dataset.get_data_info(index)
                if info["is_partial"]:  # A detection outside its boxes may be an unlabelled object.
                    continue
                gt_boxes = torch.tensor([instance["bbox"] for instance in info["instances"]])
                result = runner.model.test_step(pseudo_collate([pipeline(info)]))[0].pred_instances
                rows = find_false_positives(result.bboxes.cpu(), result.scores.cpu(), gt_boxes)
                table[index, : len(rows)] = rows[: table.shape[1]]
        all_reduce(table)
        self.negatives.table.copy_(table)
        self.negatives.mined_at = loop.progress, loop.epoch

    def _is_mining_due(self, loop: BudgetLoop) -> bool:
        last_progress, last_epoch = self.negatives.mined_at
        return (
            any(last_progress < milestone <= loop.progress for milestone in self.milestones)
            and loop.iter % len(loop.dataloader) == 0  # A resumed run can start within an epoch.
            and loop.epoch >= last_epoch + self.min_epochs
        )


def find_false_positives(boxes: Tensor, scores: Tensor, gt_boxes: Tensor) -> Tensor:
    """Return the center x, y and score of each box on background, shape (K, 3), by falling score.

    Args:
        boxes: The detections as (x1, y1, x2, y2), shape (N, 4).
        gt_boxes: The ground truth in the same format, shape (M, 4).
    """
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    top_left, bottom_right = gt_boxes.reshape(-1, 1, 4).chunk(2, 2)
    margin = _MARGIN * (bottom_right - top_left)
    is_inside = (centers >= top_left - margin) & (centers <= bottom_right + margin)
    rows = torch.column_stack([centers, scores])[~is_inside.all(2).any(0)]
    return rows[rows[:, 2].argsort(descending=True)]
