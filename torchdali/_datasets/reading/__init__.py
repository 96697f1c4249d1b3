"""Gets the bytes and fields of a batch of samples, now or ahead of their turn."""
