"""Patches for upstream packages, one module per problem.

A patch module is imported and applied only when its target module is imported, so this package
imports neither PyTorch nor OpenMMLab.
"""

from wrapt import register_post_import_hook

from mmgdv.compat import mmcv_ops, telemetry

# Each patch module defines `patch_module`, which receives the target module.
_PATCH_TARGETS = {
    "balanced_sampler": "mmdet.models.task_modules.samplers.instance_balanced_pos_sampler",
    "cached_mixing": "mmdet.datasets.transforms.transforms",
    "carafe": "mmcv.ops.carafe",
    "cascade_rpn_head": "mmdet.models.dense_heads.cascade_rpn_head",
    "collate_scope": "mmyolo.datasets.utils",
    "compiled_layers": "mmcv.ops",
    "crowd_head": "mmdet.models.roi_heads.multi_instance_roi_head",
    "ddq_decoder": "mmdet.models.detectors.ddq_detr",
    "deformable_attention": "mmcv.ops.multi_scale_deform_attn",
    "deformable_convolution": "mmcv.ops.deform_conv",
    "find_loader": "mmengine.utils.dl_utils.misc",
    "focal_loss": "mmdet.models.losses.focal_loss",
    "grid_head": "mmdet.models.roi_heads.mask_heads.grid_head",
    "image_shape": "mmdet.datasets.transforms.formatting",
    "inferencer": "mmdet.apis.det_inferencer",
    "log_buffers": "mmengine.runner.checkpoint",
    "masked_convolution": "mmcv.ops.masked_conv",
    "package_configs": "mmengine.config.config",
    "base_sections": "mmengine.config.config",  # wraps the patch of package_configs
    "missing_packages": "mmengine.config.config",
    "roi_align": "mmcv.ops.roi_align",
    "ssd_head": "mmdet.models.dense_heads.ssd_head",
    "standardized_convolutions": "mmcv.cnn.bricks.conv_ws",
    "yapf_cache": "yapf_third_party._ylib2to3.pgen2.grammar",
    "yolo_optimizer": "mmyolo.engine.optimizers.yolov5_optim_constructor",
    "yolov5_notice": "mmyolo.models.dense_heads.yolov5_head",
}


def install_patches() -> None:
    """Register every patch. ``import mmgdv`` calls this function."""
    mmcv_ops.install_finder()
    telemetry.disable_telemetry()
    for patch_name, target in _PATCH_TARGETS.items():
        register_post_import_hook(f"mmgdv.compat.{patch_name}:patch_module", target)
