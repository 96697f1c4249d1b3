"""Runs a pipeline's graph, and stores it."""
