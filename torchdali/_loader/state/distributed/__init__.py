"""How an epoch is split between ranks, also when their number changes within it."""
