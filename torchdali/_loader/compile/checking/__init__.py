"""Runs the libraries' transforms with the engine's draws, to compare the pixels."""
