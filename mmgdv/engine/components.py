"""Typed access to the components of any MMEngine Runner, for mmgdv's hooks and loops."""

from typing import Any

from mmengine.evaluator import Evaluator
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmgdv.evaluation.detection_metric import DetectionMetric
from mmgdv.evaluation.metrics import Evaluation


def get_detector(runner: Runner) -> Any:
    """Return the runner's model without its DistributedDataParallel wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def find_hook[T: Hook](runner: Runner, hook_type: type[T]) -> T | None:
    return next((hook for hook in runner.hooks if isinstance(hook, hook_type)), None)


def get_batch_size(dataloader: DataLoader[Any]) -> int:
    """Return the images per batch. ``dataloader.batch_size`` is None with a batch sampler."""
    batch_sampler: Any = dataloader.batch_sampler
    return batch_sampler.batch_size


def get_last_evaluation(evaluator: Evaluator) -> Evaluation:
    metric = next(metric for metric in evaluator.metrics if isinstance(metric, DetectionMetric))
    assert metric.last_evaluation is not None
    return metric.last_evaluation
