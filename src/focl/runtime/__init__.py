"""Devices, queues, arrays, programs and launches."""
