"""Submitting commands, ordering them, and waiting for them."""
