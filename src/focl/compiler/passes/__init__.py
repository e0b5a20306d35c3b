"""Transformations. Each takes a kernel and returns one, or raises a `RefusalError`."""
