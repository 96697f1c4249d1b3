"""Hands a pipeline's outputs to torch and TensorFlow."""
