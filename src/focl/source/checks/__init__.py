"""Assertions and bounds checks, written into a kernel and reported from its failure record."""
