"""The two papers' comparison and analyses. Their models are in `training.papers`."""
