"""Finds the samples of one shard, with a module for each format."""
