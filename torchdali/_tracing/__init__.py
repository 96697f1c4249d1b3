"""Runs a dataset's own code on stand-ins for images, and makes recipes of what it does."""
