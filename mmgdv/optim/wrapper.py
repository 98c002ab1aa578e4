"""The mixed-precision optimizer wrapper, and the constructor of its parameter groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from mmengine.registry import OPTIMIZERS
from torch import Tensor, nn

from mmgdv.config.nodes import get_type_name
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO, OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS
from mmgdv.utils.hardware import get_fastest_precision


@OPTIM_WRAPPERS.register_module()
class MixedPrecision(OptimWrapper):
    """Runs the forward pass in a 16-bit type where that is faster, on CPUs as well as GPUs.

    Args:
        precision: ``auto``, ``float32``, ``bfloat16`` or ``float16``.
        sum_batches: Whether accumulated gradients are summed rather than averaged. Summing suits
            YOLO's losses, which are sums over the batch.

    Attributes:
        accumulation: The current number of batches per optimizer step, which `ScheduleHook`
            raises to ``full_accumulation`` during the warm-up.
        pending_batches: The number of batches accumulated since the last optimizer step.
    """

    def __init__(
        self, optimizer: Any, precision: str = AUTO, sum_batches: bool = True, **options: Any
    ) -> None:
        super().__init__(optimizer, **options)
        if precision not in (AUTO, "float32", "bfloat16", "float16"):
            raise ConfigError(
                f"precision must be auto, float32, bfloat16 or float16; got {precision!r}."
            )
        self.device = optimizer.param_groups[0]["params"][0].device
        self.precision = get_fastest_precision(self.device) if precision == AUTO else precision
        self.sum_batches = sum_batches
        self.full_accumulation = self.accumulation = self._accumulative_counts
        self.pending_batches = 0
        needs_scaling = self.precision == "float16"
        self.scaler = torch.amp.GradScaler(
            self.device.type if needs_scaling else "cpu", enabled=needs_scaling
        )
        if self.clip_grad_kwargs:
            self.clip_grad_kwargs.setdefault("foreach", True)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model):
            if self.precision == "float32":
                yield
            else:
                with torch.autocast(self.device.type, getattr(torch, self.precision)):
                    yield

    def scale_loss(self, loss: Tensor) -> Tensor:
        return self.scaler.scale(loss if self.sum_batches else loss / self.accumulation)

    def backward(self, loss: Tensor, **options: Any) -> None:
        super().backward(loss, **options)
        self.pending_batches += 1

    def should_update(self) -> bool:
        return self.pending_batches >= self.accumulation

    def should_sync(self) -> bool:
        return self.pending_batches + 1 >= self.accumulation

    def step(self, **options: Any) -> None:
        if self.clip_grad_kwargs:
            self.scaler.unscale_(self.optimizer)
            self._clip_grad()
        self.scaler.step(self.optimizer, **options)
        self.scaler.update()
        self.pending_batches = 0

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if scaler := state.pop("scaler"):
            self.scaler.load_state_dict(scaler)
        super().load_state_dict(state)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class DecayKernelsOnly(DefaultOptimWrapperConstructor):
    """Groups the parameters into kernels, biases and others. Only kernels have weight decay.

    If ``paramwise_cfg`` is set, MMEngine's grouping is used instead.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        if self.paramwise_cfg:
            return super().__call__(model)
        kernels: list[Tensor] = []
        biases: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                group = (
                    kernels if parameter.dim() > 1 else biases if name.endswith("bias") else others
                )
                group.append(parameter)
        groups: list[dict[str, Any]] = [
            dict(params=kernels),
            dict(params=others, weight_decay=0.0),
            dict(params=biases, weight_decay=0.0, biases=True),
        ]
        config = {**self.optimizer_cfg, "params": [group for group in groups if group["params"]]}
        if get_type_name(config) in ("Adam", "AdamW", "SGD"):
            config.setdefault("fused", True)
        optimizer = OPTIMIZERS.build(config)
        return OPTIM_WRAPPERS.build(self.optim_wrapper_cfg, default_args=dict(optimizer=optimizer))
