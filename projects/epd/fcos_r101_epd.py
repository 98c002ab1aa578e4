_base_ = ["mmgdv::baselines/fcos_r101.py#model", "_base_/flips_only.py"]

model = dict(test_cfg=dict(score_thr=0.05))

train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=35)
optim_wrapper = dict(
    clip_grad=None,
    paramwise_cfg=dict(bias_lr_mult=2.0, bias_decay_mult=0.0),
    optimizer=dict(lr=0.001),
)
default_hooks = dict(param_scheduler=dict(milestones=(23 / 35, 32 / 35)))
