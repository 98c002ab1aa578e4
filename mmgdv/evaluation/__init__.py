"""Evaluation of detections against the ground truth.

`matching` assigns detections to objects, `pr_curve` and `metrics` turn the matches into scores,
`thresholds` and `scene_threshold` select confidence thresholds, and `error_analysis` lists the
worst errors. Only `detection_metric`, the adapter for MMEngine, imports PyTorch.
"""
