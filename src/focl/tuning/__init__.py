"""What to try, when to try it, and what won before. Needs no device."""
