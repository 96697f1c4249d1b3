"""Files, caches and formats, for the loader and for pipelines alike."""
