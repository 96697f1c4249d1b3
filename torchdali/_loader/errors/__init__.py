"""The loader's `on_error`."""
