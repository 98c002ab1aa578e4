# The eight ResNet detectors are augmented by horizontal flips alone.
_base_ = "protocol.py"

train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="mmgdv.LoadImage"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="mmdet.Resize", scale="auto", keep_ratio=True),
            dict(type="mmdet.RandomFlip", prob=0.5),
            dict(type="mmdet.PackDetInputs", meta_keys=("img_shape",)),
        ]
    )
)
