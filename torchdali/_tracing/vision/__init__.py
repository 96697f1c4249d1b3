"""Records torchvision's kernels for tensors, and torch's `interpolate`."""
