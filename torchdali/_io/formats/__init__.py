"""The formats of files that hold records or arrays."""
