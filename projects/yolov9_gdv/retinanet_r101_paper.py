_base_ = ["mmgdv::baselines/retinanet_r101.py#model", "_base_/recipe.py"]

# Its own optimiser, in place of YOLOv9's.
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(momentum=0.9, nesterov=False, weight_decay=0.0001),
)
default_hooks = dict(param_scheduler=dict(warmup_bias_lr=None, warmup_momentum=None))
