"""What `torchdali run` adds to a script's loaders."""
