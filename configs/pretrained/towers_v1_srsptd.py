# Trains the shipped model towers_v1 from scratch; docs/towers_v1.md has the commands.
_base_ = "../yolov9_gdv/yolov9_gdv_plus_s.py"

model = dict(backbone=dict(depths=(0, 2, 2, 1)))
train_dataloader = dict(
    batch_size=16,
    dataset=dict(
        pipeline=[
            dict(type="mmgdv.LoadImage", cache_mb=2000),
            dict(
                type="mmgdv.CropAroundObjects", img_scale="auto", crop_px="auto", quarter_turns=True
            ),
            dict(type="mmgdv.VaryImaging", color_strength=0.75, coarse=0.25, max_coarser=4.0),
        ]
    ),
)
train_cfg = dict(max_epochs=165)
optim_wrapper = dict(optimizer=dict(lr=0.008))
default_hooks = dict(hard_negatives=dict(milestones=(0.15, 0.35, 0.55, 0.75)))
best_by = dict(AP=0.0, AP50=0.5, AP_point=0.5)
max_gsd_m = dict(DT=0.4, TT=0.7)
