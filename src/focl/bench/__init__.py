"""Timing of callables and of devices, with honest error bars."""
