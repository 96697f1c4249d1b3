"""The drop-in DataLoader and its routes."""
