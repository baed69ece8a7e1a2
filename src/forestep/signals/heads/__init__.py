"""Fitted blocks, which take features to decisions."""
