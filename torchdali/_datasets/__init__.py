"""The datasets of `torchdali.datasets`, and the indexes of their shards."""
