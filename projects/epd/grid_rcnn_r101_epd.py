_base_ = ["mmgdv::baselines/grid_rcnn_r101.py#model", "_base_/flips_only.py"]

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[8])),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=2)),
        grid_roi_extractor=dict(roi_layer=dict(sampling_ratio=2)),
        grid_head=dict(norm_cfg=dict(num_groups=16)),
    ),
    train_cfg=dict(rcnn=dict(sampler=dict(num=256))),
    test_cfg=dict(rcnn=dict(score_thr=0.03)),
)

train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(clip_grad=None, optimizer=dict(lr=0.01))
default_hooks = dict(param_scheduler=dict(milestones=(12 / 20, 17 / 20)))
