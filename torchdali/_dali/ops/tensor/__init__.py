"""Operators on data of any kind."""
