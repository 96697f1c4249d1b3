"""Algorithms over whole batches of unequal shapes."""
