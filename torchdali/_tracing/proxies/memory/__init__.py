"""What deferred tensors and arrays hold, and how a window reads and writes it."""
