"""Inputs and arguments that several tests share."""
