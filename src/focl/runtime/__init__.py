"""Queues, memory, programs and launches."""
