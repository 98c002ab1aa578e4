"""Training and evaluation on MMEngine's Runner. The entry points are in `train` and `evaluate`."""
