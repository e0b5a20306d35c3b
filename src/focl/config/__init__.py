"""Typed settings, from arguments or the environment."""
