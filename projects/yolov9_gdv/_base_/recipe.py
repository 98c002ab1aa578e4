# The paper's recipe: 512 px, batch 16, 200 epochs and a cosine schedule. It leaves the rest at
# YOLOv9's defaults, which are spelt out here.
_base_ = "mmgdv::_base_/recipe.py"

input_size = 512
reference_processes = 1  # The batch sizes are totals, which several GPUs divide.

_load = [dict(type="mmgdv.LoadImage"), dict(type="LoadAnnotations", with_bbox=True)]
_mosaic = [
    dict(type="Mosaic", img_scale="auto", pre_transform=_load),
    dict(
        type="YOLOv5RandomAffine",
        max_rotate_degree=0.0,
        max_shear_degree=0.0,
        scaling_ratio_range=(0.1, 1.9),
        max_aspect_ratio=100,
        border="auto",
    ),
]
train_dataloader = dict(
    batch_size=16,
    drop_last=False,
    dataset=dict(
        pipeline=[
            *_load,
            *_mosaic,
            dict(type="YOLOv5MixUp", prob=0.15, pre_transform=[*_load, *_mosaic]),
            dict(type="YOLOv5HSVRandomAug"),
            dict(type="mmdet.RandomFlip", prob=0.5),
            dict(type="mmdet.PackDetInputs", meta_keys=("img_shape",)),
        ],
        late_pipeline=None,  # Mosaic stays on to the end.
    ),
)
del _load, _mosaic

train_cfg = dict(max_epochs=200, val_interval=1)
optim_wrapper = dict(
    accumulative_counts=4,
    optimizer=dict(
        _delete_=True, type="SGD", lr=0.01, momentum=0.937, nesterov=True, weight_decay=0.0005
    ),
)
default_hooks = dict(
    param_scheduler=dict(
        warmup_epochs=3, warmup_steps=100, warmup_bias_lr=0.1, warmup_momentum=0.8
    ),
    ema=dict(ramp_steps=2000),
)
