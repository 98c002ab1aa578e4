_base_ = ["mmgdv::baselines/gold_yolo_s.py#model", "_base_/recipe.py"]

# Its losses are means over the batch.
optim_wrapper = dict(sum_batches=False)
