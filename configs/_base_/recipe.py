# How the shipped models train. "auto" is set from the data and the length of the run, by the
# rules in docs/training.md; a value of your own is kept.
default_scope = "mmyolo"

data_root = None  # or --data
classes = "auto"
input_size = "auto"
split = dict(ratios=(8, 1, 1), redraw=False, by="scene")

_load = [dict(type="mmgdv.LoadImage"), dict(type="LoadAnnotations", with_bbox=True)]
_fit = [
    dict(type="mmdet.Resize", scale="auto", keep_ratio=True),
    dict(type="mmdet.Pad", size="auto", pad_val=dict(img=(114, 114, 114))),
]
_jitter = dict(
    type="YOLOv5RandomAffine",
    max_rotate_degree=0.0,
    max_shear_degree=0.0,
    scaling_ratio_range=(0.75, 1.25),  # Overhead imagery comes at one scale.
    max_aspect_ratio=100,
)
_finish = [
    dict(type="YOLOv5HSVRandomAug"),
    # Seen from above, no way is up.
    dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="mmdet.PackDetInputs", meta_keys=("img_shape",)),
]

train_dataloader = dict(
    batch_size="auto",
    num_workers="auto",
    drop_last=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn="auto",
    dataset=dict(
        type="mmgdv.LabelledImages",
        pipeline=[
            *_load,
            dict(type="Mosaic", img_scale="auto", pre_transform=_load),
            dict(_jitter, border="auto"),
            *_finish,
        ],
        late_pipeline=[*_load, *_fit, _jitter, *_finish],
    ),
)
val_dataloader = dict(
    batch_size=4,
    num_workers="auto",
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="mmgdv.LabelledImages",
        pipeline=[_load[0], *_fit, _load[1], dict(type="mmdet.PackDetInputs")],
    ),
)
test_dataloader = val_dataloader
del _load, _fit, _jitter, _finish

train_cfg = dict(type="mmgdv.BudgetLoop", max_epochs="auto", val_interval="auto", late_from="auto")
reference_lr = 0.002  # what lr="auto" is at eight images a step
optim_wrapper = dict(
    type="mmgdv.MixedPrecision",
    constructor="mmgdv.DecayKernelsOnly",
    precision="auto",
    accumulative_counts="auto",
    clip_grad=dict(max_norm=10.0),
    optimizer=dict(type="AdamW", lr="auto", betas=(0.9, 0.99), weight_decay=0.05),
)
default_hooks = dict(
    param_scheduler=dict(type="mmgdv.ScheduleHook"),
    ema=dict(type="mmgdv.EMAHook"),
)
randomness = dict(seed=0)
