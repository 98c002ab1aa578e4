_base_ = ["mmgdv::baselines/retinanet_r101.py#model", "_base_/flips_only.py"]

model = dict(
    bbox_head=dict(
        anchor_generator=dict(octave_base_scale=4), loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9)
    ),
    train_cfg=dict(assigner=dict(min_pos_iou=0.1)),
    test_cfg=dict(score_thr=0.05),
)

train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=30)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(20 / 30, 27 / 30)))
