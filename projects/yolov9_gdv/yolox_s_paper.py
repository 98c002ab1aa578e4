_base_ = ["mmgdv::baselines/yolox_s.py#model", "_base_/recipe.py"]

# Its losses are means over the batch.
optim_wrapper = dict(sum_batches=False, optimizer=dict(momentum=0.9))
