"""The `focl` command."""
