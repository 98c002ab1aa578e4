_base_ = ["mmgdv::baselines/free_anchor_r101.py#model", "_base_/flips_only.py"]

model = dict(
    bbox_head=dict(anchor_generator=dict(octave_base_scale=4)), test_cfg=dict(score_thr=0.05)
)

train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=40)
optim_wrapper = dict(optimizer=dict(lr=0.0075))
default_hooks = dict(param_scheduler=dict(milestones=(28 / 40, 35 / 40)))
