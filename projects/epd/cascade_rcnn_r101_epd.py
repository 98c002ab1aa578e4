_base_ = ["mmgdv::baselines/cascade_rcnn_r101.py#model", "_base_/flips_only.py"]

for _n, (_iou, _samples) in enumerate([(0.35, 1024), (0.45, 512), (0.55, 512)]):
    _base_.model.train_cfg.rcnn[_n].sampler.num = _samples
    _base_.model.train_cfg.rcnn[_n].assigner.update(
        pos_iou_thr=_iou, neg_iou_thr=_iou, min_pos_iou=_iou, match_low_quality=True
    )
del _n, _iou, _samples

model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[8])),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=2)), stage_loss_weights=[0.25, 1, 0.5]
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.05)),
)

train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=25)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(13 / 25, 20 / 25)))
