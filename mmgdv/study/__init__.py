"""Comparison of detectors over repeated random splits. `runner.run_study` is the entry point."""
