"""A model and its Controller as C, translated from the kernels that Python runs."""
