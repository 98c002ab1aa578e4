_base_ = ["mmgdv::baselines/yolov3.py#model", "_base_/protocol.py"]

model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            base_sizes=[
                [(63, 35), (88, 55), (168, 140)],
                [(45, 29), (47, 48), (61, 86)],
                [(26, 22), (30, 41), (35, 60)],
            ]
        )
    ),
    test_cfg=dict(nms=dict(iou_threshold=0.5)),
)

train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(lr=0.01, weight_decay=0.0005))
default_hooks = dict(param_scheduler=dict(milestones=(16 / 20, 18 / 20), warmup_factor=1))
