"""YOLOv9's head, with the losses of its main and PGI branches. MMYOLO does decoding and NMS."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.dist import all_reduce, get_world_size
from mmyolo.models.dense_heads import YOLOv8Head
from torch import Tensor

from mmgdv.datasets.transforms.label_masks import LabelState
from mmgdv.errors import ConfigError
from mmgdv.models.dense_heads.head_modules import YOLOv9HeadModule
from mmgdv.models.losses.retention import Retention
from mmgdv.registry import MODELS


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """Convert one (N, C, H, W) tensor per level to a single tensor of shape (N, cells, C)."""
    return torch.cat([level.flatten(2).mT for level in levels], 1)


def stack_ground_truth(samples: Any) -> Tensor:
    """Return the ground truth of an MMYOLO or MMDetection batch, shape (G, 6).

    The columns are image index, class index, x1, y1, x2 and y2.
    """
    if isinstance(samples, dict):
        return samples["bboxes_labels"]
    gt_instances = (sample.gt_instances for sample in samples)
    return torch.cat(
        [
            torch.column_stack([torch.full_like(gt.labels, image), gt.labels, gt.bboxes])
            for image, gt in enumerate(gt_instances)
        ]
    )


@MODELS.register_module()
class YOLOv9Head(YOLOv8Head):
    """A head with the arguments of MMYOLO's ``YOLOv8Head``. Its box loss receives boxes in pixels.

    Args:
        head_module: The config of a `YOLOv9HeadModule`.
        auxiliary_weight: If above 0, a second head module is trained on the neck's auxiliary
            feature maps, and its losses are added with this weight.

    Attributes:
        retention: The initial model's outputs for the next batch, which `SoftTargetHook` sets.
    """

    def __init__(
        self, head_module: dict[str, Any], auxiliary_weight: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(head_module, **kwargs)
        self.auxiliary_weight = auxiliary_weight
        self.auxiliary = MODELS.build(head_module) if auxiliary_weight else None
        self.retention: Retention | None = None

    def drop_auxiliary(self) -> None:
        self.auxiliary = None

    def forward(self, features: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return each level's class logits and its box distances in strides, (N, 4, H, W)."""
        logits, bin_logits = self.head_module(features[: self.num_levels])
        distances = (self.head_module.decode_distances(x.movedim(1, 3)) for x in bin_logits)
        return logits, [x.movedim(3, 1) for x in distances]

    def loss(self, features: Sequence[Tensor], samples: Any) -> dict[str, Tensor]:
        main, auxiliary = features[: self.num_levels], features[self.num_levels :]
        if self.training and bool(auxiliary) != (self.auxiliary is not None):
            raise ConfigError(
                "The PGI branch needs both neck.auxiliary=True and bbox_head.auxiliary_weight "
                f"above 0; got {bool(auxiliary)} and {self.auxiliary_weight}. Set both, or neither."
            )
        ground_truth = stack_ground_truth(samples)
        masks = samples.get("masks") if isinstance(samples, dict) else None
        losses = self.compute_branch_losses(
            self.head_module, main, ground_truth, self.assigner, masks
        )
        if auxiliary and self.auxiliary is not None:
            auxiliary_losses = self.compute_branch_losses(
                self.auxiliary, auxiliary, ground_truth, self.assigner, masks
            )
            for name, value in auxiliary_losses.items():
                losses[name] = losses[name] + self.auxiliary_weight * value
        return losses

    def _sample_masks(self, masks: Tensor) -> Tensor:
        """Return the value of (N, H, W) ``masks`` at the center of each cell, (N, cells, 1)."""
        return flatten_levels(
            [masks[:, None, step // 2 :: step, step // 2 :: step] for step in self.featmap_strides]
        )

    def compute_branch_losses(
        self,
        head_module: YOLOv9HeadModule,
        features: Sequence[Tensor],
        ground_truth: Tensor,
        assigner: Any,
        masks: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """Return the losses of one head module, for ``ground_truth`` of shape (G, 6).

        Args:
            masks: The `LabelState` of each pixel, shape (N, H, W). An ignored cell has no loss,
                unless it is assigned to an object.
        """
        logits, bin_logits = map(flatten_levels, head_module(features))
        sizes = [x.shape[2:] for x in features]
        priors = torch.cat(
            self.prior_generator.grid_priors(sizes, device=logits.device, with_stride=True)
        )
        centers, strides = priors[:, :3].split([2, 1], 1)
        origins, signed_strides = centers.repeat(1, 2), strides * strides.new_tensor([-1, -1, 1, 1])

        with torch.no_grad():
            all_boxes = origins + signed_strides * head_module.decode_distances(bin_logits)
        cell, gt_index, weight = assigner(logits, all_boxes, priors, ground_truth)
        image, label = ground_truth[gt_index, :2].long().unbind(1)
        targets, cell_weights = torch.zeros_like(logits), None
        if masks is not None:
            states = self._sample_masks(masks)
            cell_weights = (states != LabelState.IGNORED).float()
            cell_weights[image, cell] = 1
            if self.retention:
                targets = self.retention.compute_targets(states)
                targets[image, cell] *= self.retention.is_absent
        targets[image, cell, label] = weight

        # Without positives these tensors are empty, but every parameter still gets a gradient.
        bin_logits, gt_boxes = bin_logits[image, cell], ground_truth[gt_index, 2:]
        boxes = origins[cell] + signed_strides[cell] * head_module.decode_distances(bin_logits)
        reg_max = head_module.reg_max
        gt_distances = ((gt_boxes - origins[cell]) / signed_strides[cell]).clamp(0, reg_max - 1.01)
        dfl_args = bin_logits.view(-1, reg_max), gt_distances.flatten(), weight.repeat_interleave(4)
        losses = {
            "loss_cls": self.loss_cls(logits, targets, cell_weights, reduction_override="sum"),
            "loss_bbox": self.loss_bbox(boxes, gt_boxes, weight[:, None], reduction_override="sum"),
            "loss_dfl": self.loss_dfl(*dfl_args, reduction_override="sum"),
        }
        # With totals over the ranks, the gradient that DDP averages equals that of one process.
        totals = torch.stack([weight.new_full((), len(logits)), weight.sum()])
        all_reduce(totals)
        scale = totals[0] * get_world_size() * totals[1].clamp(min=1).reciprocal()
        losses = {name: value * scale for name, value in losses.items()}
        if self.retention:
            losses["loss_retention"] = get_world_size() * self.retention.compute_loss(logits)
        return losses
