# What the EPD paper's ten detectors share. Each config adds its row of the paper's Table 3.
_base_ = "mmgdv::_base_/recipe_mmdet.py"

input_size = 1024
reference_processes = 1  # The batch sizes are totals, which several GPUs divide.
gsd_m = 1.0
split = dict(ratios=(8, 1, 1), redraw=True, by="image")
best_by = dict(AP50_area=1.0)

train_dataloader = dict(drop_last=False, dataset=dict(late_pipeline=None))
train_cfg = dict(val_interval=1)
optim_wrapper = dict(
    constructor="DefaultOptimWrapperConstructor",  # decays every parameter
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(_delete_=True, type="SGD", lr=0.005, momentum=0.9, weight_decay=0.0001),
)
default_hooks = dict(
    _delete_=True,  # No moving average.
    param_scheduler=dict(
        type="mmgdv.ScheduleHook",
        shape="step",
        warmup_epochs=0,
        warmup_steps=500,
        warmup_factor=1 / 3,
    ),
)
