"""MMEngine's Runner, with a quiet console, a quick start and deterministic cleanup."""

import inspect
import logging
import multiprocessing
import uuid
from copy import deepcopy
from typing import Any, Self

import mmengine.runner
import torch
from mmengine.config import Config
from mmengine.dist import is_distributed
from mmengine.logging import MessageHub, MMLogger
from mmengine.model import revert_sync_batchnorm
from torch import nn

from mmgdv.config.nodes import ConfigNode, get_type_name
from mmgdv.utils.hardware import disable_malloc_trimming, select_device

_CONFIG_KEYS = inspect.signature(mmengine.runner.Runner).parameters.keys() - {"cfg"}


class Runner(mmengine.runner.Runner):
    """A context manager, which closes its log and stops its dataloader workers on exit.

    Args:
        config: A resolved config. It is not modified.
    """

    model: Any

    def __init__(self, config: Config) -> None:
        config = deepcopy(config)
        # MMEngine caches loggers and visualizers by name, and its default names can collide.
        config.experiment_name = uuid.uuid4().hex[:8]
        config.launcher = "pytorch" if is_distributed() else "none"  # See `join_process_group`.
        disable_malloc_trimming()
        # MMEngine sets the start method, and warns if there is one already, as in a study's worker.
        multiprocessing.set_start_method(None, force=True)
        super().__init__(cfg=config, **{key: config[key] for key in _CONFIG_KEYS & config.keys()})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        for hook in self.hooks:
            if callable(close := getattr(hook, "close", None)):
                close()
        for loop in (self._train_loop, self._val_loop, self._test_loop):
            # At exit, PyTorch 2.11 would wait five seconds for each worker of a GPU dataloader.
            iterator = getattr(getattr(loop, "dataloader", None), "_iterator", None)
            if iterator is not None:
                iterator._shutdown_workers()
        self.visualizer.close()
        for handler in self.logger.handlers[1:]:
            self.logger.removeHandler(handler)
            handler.close()
        MessageHub._instance_dict.pop(self.experiment_name, None)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        logger.handlers[0].setLevel(logging.ERROR)  # The console only; the log file is unaffected.
        return logger

    def build_model(self, model: ConfigNode) -> nn.Module:
        # `wrap_model` selects SyncBN. Reverting it for CPUs would not restore ``BatchNorm2d``.
        is_yolo = get_type_name(model) == "YOLODetector"
        return super().build_model({**model, "use_syncbn": False} if is_yolo else model)

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        """Move the model to the device. Only `Trainer` wraps it in DistributedDataParallel."""
        model = model.to(select_device(), memory_format=torch.channels_last)
        if self.distributed and torch.cuda.is_available():  # PyTorch has no SyncBN for CPUs.
            return nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return revert_sync_batchnorm(model)

    def dump_config(self) -> None:
        """Do nothing, because `run_training` writes the config atomically."""

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        """Log less than MMEngine, which takes seconds to query the compilers' versions."""
        self.logger.info(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
