"""Checking a call, and turning it into commands."""
