_base_ = ["mmgdv::baselines/deformable_detr.py#model", "_base_/recipe.py"]

# Its own optimiser, in place of YOLOv9's.
_slow = dict(lr_mult=0.1)
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=0.1),
    optimizer=dict(_delete_=True, type="AdamW", lr=0.0002, weight_decay=0.0001),
    paramwise_cfg=dict(
        custom_keys=dict(backbone=_slow, sampling_offsets=_slow, reference_points=_slow)
    ),
)
del _slow
