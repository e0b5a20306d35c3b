"""Building programs, and keeping what was built."""
