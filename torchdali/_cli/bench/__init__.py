"""Measures loaders against each other, for `torchdali bench` and benchmarks/."""
