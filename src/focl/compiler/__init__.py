"""Reads OpenCL C into a typed IR, analyses and rewrites that, and prints it. Needs no device."""
