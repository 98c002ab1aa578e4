_base_ = ["mmgdv::baselines/yolov4.py#model", "_base_/protocol.py"]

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
    test_cfg=dict(score_thr=0.005, conf_thr=0.005),
)

train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=25)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="Adam", lr=0.0125, weight_decay=0.0005))
default_hooks = dict(param_scheduler=dict(milestones=(20 / 25, 23 / 25)))
