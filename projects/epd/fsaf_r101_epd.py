_base_ = ["mmgdv::baselines/fsaf_r101.py#model", "_base_/flips_only.py"]

model = dict(train_cfg=dict(assigner=dict(neg_scale=0.5)), test_cfg=dict(score_thr=0.05))

train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=30)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(23 / 30, 28 / 30)))
