"""Remove the channel count from ``img_shape``.

MMYOLO's affine and mixup transforms add it, whereas DETR unpacks only a height and a width.
"""

from typing import Any


def patch_module(module: Any) -> None:
    upstream = module.PackDetInputs.transform

    def transform(self: Any, results: dict[str, Any]) -> dict[str, Any]:
        if "img_shape" in results:
            results["img_shape"] = results["img_shape"][:2]
        return upstream(self, results)

    module.PackDetInputs.transform = transform
