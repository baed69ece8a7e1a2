"""Causal, stateful blocks. `block.py` has their contract."""
