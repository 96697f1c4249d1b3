"""Turns a dataset and its transform into programs, where that changes nothing."""
