"""The Muon optimizer (Jordan et al., 2024), extended to convolution kernels."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from mmgdv.registry import OPTIMIZERS
from mmgdv.utils.hardware import get_fastest_precision

_MIN_CHANNELS = 16
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


def orthogonalize_matrices(matrices: Tensor, iterations: int) -> Tensor:
    """Bring the singular values of (N, rows, columns) matrices near 1 by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT, iterations).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    x = x.bfloat16() if get_fastest_precision(x.device) == "bfloat16" else x
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(iterations):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def _is_hidden_kernel(parameter: Tensor) -> bool:
    """Exclude the input and class layers, which have few channels. Equivariant kernels are 3D."""
    if parameter.dim() == 3:
        return parameter.shape[1] >= _MIN_CHANNELS
    return parameter.dim() == 4 and min(parameter.shape[:2]) >= _MIN_CHANNELS


@OPTIMIZERS.register_module()
class Muon(torch.optim.AdamW):
    """Updates hidden kernels with their orthogonalized momentum, and other parameters with AdamW.

    The updates are scaled to the magnitude of AdamW's, so that one learning rate serves both.
    PyTorch's own Muon accepts only 2D parameters.

    Args:
        iterations: The number of Newton-Schulz iterations.
        options: The arguments of ``torch.optim.AdamW``.
    """

    def __init__(self, params: Any, iterations: int = 4, **options: Any) -> None:
        super().__init__(params, fused=True, **options)
        self.iterations = iterations
        self._step_supports_amp_scaling = False  # GradScaler must skip overflowing steps itself.

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            kernels_by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None and _is_hidden_kernel(parameter):
                    kernels_by_shape[parameter.shape].append(parameter)
            for kernels in kernels_by_shape.values():
                self._update_kernels(kernels, group)
        super().step()

    def _update_kernels(self, kernels: list[Any], group: dict[str, Any]) -> None:
        """Update kernels of one shape, and clear their gradients so that AdamW skips them."""
        beta, directions = group["betas"][0], []
        for kernel in kernels:
            state = self.state[kernel]
            if not state:  # AdamW's load_state_dict requires a "step" entry.
                state.update(momentum=torch.zeros_like(kernel), step=torch.zeros(()))
            nesterov = kernel.grad.lerp_(state["momentum"].lerp_(kernel.grad, 1 - beta), beta)
            directions.append(nesterov.movedim(1, -1).flatten(1))
            kernel.grad = None
        updates = orthogonalize_matrices(torch.stack(directions), self.iterations)
        step_size = 0.2 * group["lr"] * math.sqrt(max(updates.shape[1:]))
        for kernel, update in zip(kernels, updates, strict=True):
            channels_last = kernel.mul_(1 - group["lr"] * group["weight_decay"]).movedim(1, -1)
            channels_last.sub_(update.reshape(channels_last.shape), alpha=step_size)
