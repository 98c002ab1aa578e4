# FSAF (Zhu and others, 2019), with its anchor-free head alone.
_base_ = ["mmdet::fsaf/fsaf_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(test_cfg=dict(score_thr=0.001))
