"""Assertions and debug mode: the planners that run checked kernels, and what they report."""
