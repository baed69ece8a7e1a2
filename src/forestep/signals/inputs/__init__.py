"""Blocks that take raw columns to checked signals on the model's clock."""
