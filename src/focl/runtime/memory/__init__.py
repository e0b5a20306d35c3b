"""Device memory: the pool, arrays and their views, and moving bytes."""
