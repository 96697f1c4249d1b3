"""Operators on boxes, points and their matrices."""
