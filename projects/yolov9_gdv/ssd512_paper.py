_base_ = ["mmgdv::baselines/ssd512.py#model", "_base_/recipe.py"]

# Its own optimiser, in place of YOLOv9's.
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(lr=0.002, momentum=0.9, nesterov=False),
)
default_hooks = dict(param_scheduler=dict(warmup_bias_lr=None, warmup_momentum=None))
