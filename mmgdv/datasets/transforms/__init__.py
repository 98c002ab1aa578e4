"""Transforms for the data pipelines."""
