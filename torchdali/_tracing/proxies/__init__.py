"""The stand-ins for images and tensors."""
