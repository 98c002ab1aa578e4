# Fine-tunes the shipped model: mmgdv train towers_v1 --data DATA
_base_ = "towers_v1_srsptd.py"

load_from = "towers_v1"
fine_tuning = dict(crop_count=20_000)  # The length of a run with max_epochs="auto"
input_size = "auto"  # The resolution and the network's options are those of the weights.
train_cfg = dict(max_epochs="auto", val_interval=1000)  # Validates only before and after.
optim_wrapper = dict(optimizer=dict(lr=0.002))
