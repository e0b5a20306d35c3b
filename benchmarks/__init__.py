"""focl's speed targets, each measured beside a peer. Run them with `python -m benchmarks`."""
