# YOLOX-S (Ge and others, 2021).
_base_ = ["mmyolo::yolox/yolox_s_fast_8xb8-300e_coco.py#model", "../_base_/recipe.py"]

# The recipe varies the scale already. Pixels keep their range, but have to become floats.
model = dict(data_preprocessor=dict(batch_augments=None, mean=[0, 0, 0], std=[1, 1, 1]))
optim_wrapper = dict(sum_batches=False)
custom_hooks = [dict(type="mmgdv.LateL1Hook")]
