"""Make Grid R-CNN's heatmaps contiguous, because its ``view`` fails in channels-last format."""

from typing import Any


def patch_module(module: Any) -> None:
    upstream = module.GridHead._predict_by_feat_single

    def predict_single(self: Any, grid_pred: Any, *args: Any, **kwargs: Any) -> Any:
        return upstream(self, grid_pred.contiguous(), *args, **kwargs)

    module.GridHead._predict_by_feat_single = predict_single
