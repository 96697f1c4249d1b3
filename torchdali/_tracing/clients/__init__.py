"""Hooks on the libraries that decode or process images for a dataset."""
