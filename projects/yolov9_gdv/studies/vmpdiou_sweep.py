# The k of VMPDIoU, which the paper leaves out, beside CIoU and plain MPDIoU. It chooses a setting,
# so it scores val.
_base_ = "gdv_ablation.py"

_mpdiou = dict(_delete_=True, type="mmgdv.MPDIoULoss", img_scale="auto", loss_weight=7.5)
detectors = [
    dict(name="ciou", config="yolov9_s"),
    dict(name="mpdiou", config="yolov9_s", cfg_options={"model.bbox_head.loss_bbox": _mpdiou}),
    *(
        dict(
            name=f"vmpdiou_k{k}",
            config="yolov9_s_vmpdiou",
            cfg_options={"model.bbox_head.loss_bbox.k": k},
        )
        for k in (1, 2, 4, 8)
    ),
]
baseline = "ciou"
conditions = [dict(name="val", images="val")]
