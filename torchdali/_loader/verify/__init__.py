"""`torchdali.verify`."""
