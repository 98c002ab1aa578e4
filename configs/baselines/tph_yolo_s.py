# TPH-YOLOv5 (Zhu and others, 2021), scaled down to size S. Its authors train size L.
_base_ = "yolov5_s.py"

_strides = [4, 8, 16, 32]
model = dict(
    backbone=dict(out_indices=(1, 2, 3, 4)),
    neck=dict(_delete_=True, type="mmgdv.TPHNeck", widen_factor=0.5, deepen_factor=0.33),
    bbox_head=dict(
        head_module=dict(
            in_channels=[128, 256, 512, 1024], featmap_strides=_strides, num_base_priors=4
        ),
        prior_generator=dict(strides=_strides, per_level=4),
        obj_level_weights=[4.0, 1.0, 0.25, 0.06],
    ),
)
del _strides
