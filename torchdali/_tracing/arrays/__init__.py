"""The stand-in for numpy's arrays, and the hooks that make and take it."""
