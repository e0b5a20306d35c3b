"""Watching a PyOpenCL program that knows nothing of focl."""
