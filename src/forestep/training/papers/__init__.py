"""The two papers' own models, and the baselines that they compare with."""
