"""The hooks on torchvision's decoders, conversions and random draws."""
