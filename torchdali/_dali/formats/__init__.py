"""A module for each format, which lists its samples, and one order that all of them follow."""
