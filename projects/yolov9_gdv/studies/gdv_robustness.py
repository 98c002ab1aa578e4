# The YOLOv9-GDV paper's Table 4. Its "A" is taken to be β, and it gives no depth, so there are two.
_base_ = "gdv_ablation.py"

detectors = ["yolov9_s", "yolov9_gdv_s"]
_levels = (0.05, 0.10, 0.15)
conditions = [
    dict(name="test"),
    *(dict(name=f"haze_{beta:.2f}", haze=beta) for beta in _levels),
    *(dict(name=f"uniform_haze_{beta:.2f}", haze=beta, depth=1) for beta in _levels),
    *(dict(name=f"light_{offset}", light=offset) for offset in (-5, -10, -15)),
]
