_base_ = ["mmgdv::baselines/libra_rcnn_r101.py#model", "_base_/flips_only.py"]

model = dict(
    rpn_head=dict(
        anchor_generator=dict(scales=[8]), loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9)
    ),
    roi_head=dict(bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=2))),
    train_cfg=dict(
        rpn_proposal=dict(max_per_img=2000),
        rcnn=dict(assigner=dict(match_low_quality=True)),
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.05)),
)

train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(13 / 20, 18 / 20)))
