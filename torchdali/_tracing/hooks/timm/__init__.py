"""The hooks on timm's augmentations and mixing."""
