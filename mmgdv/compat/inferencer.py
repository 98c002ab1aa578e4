"""Let ``DetInferencer`` use the config of an mmgdv run.

Upstream ignores the config's ``default_scope``, requires a ``visualizer`` section, and accepts only
a pipeline with ``LoadImageFromFile``, which decodes a TIFF differently from training.
"""

from typing import Any

from mmdet.datasets.transforms import InferencerLoader
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import TRANSFORMS, DefaultScope


def patch_module(module: Any) -> None:
    inferencer = module.DetInferencer
    upstream_model, upstream_pipeline = inferencer._init_model, inferencer._init_pipeline

    def init_model(self: Any, cfg: Config, *args: Any, **kwargs: Any) -> Any:
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
            return upstream_model(self, cfg, *args, **kwargs)

    def init_pipeline(self: Any, cfg: Config) -> Compose:
        load, *transforms = cfg.test_dataloader.dataset.pipeline
        with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
            if load["type"] != "mmgdv.LoadImage":
                return upstream_pipeline(self, cfg)
            cfg.setdefault("visualizer", dict(type="mmdet.DetLocalVisualizer"))
            loader = InferencerLoader()
            loader.from_file = TRANSFORMS.build(load)
            return Compose([loader, *transforms])

    inferencer._init_model, inferencer._init_pipeline = init_model, init_pipeline
