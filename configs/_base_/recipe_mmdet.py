# The same recipe for MMDetection's detectors, most of which have a pretrained backbone, a head
# without batch norms, and losses that are means over the batch.
_base_ = "recipe.py"

optim_wrapper = dict(sum_batches=False)
reference_lr = 0.0002
