"""Turns recipes into batches. The only importer of the native library."""
