"""Queues, memory, programs and launches."""

import focl.driver  # noqa: F401 (see there)
