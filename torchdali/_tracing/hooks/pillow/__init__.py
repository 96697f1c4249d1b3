"""The hooks on Pillow, and the steps that they record."""
