"""Assertions and debug mode: what kernels are checked for, and how failures are raised."""
