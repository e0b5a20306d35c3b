"""Times and sizes as people read them."""

KiB, MiB, GiB = 1 << 10, 1 << 20, 1 << 30


def format_seconds(seconds: float) -> str:
    return _scaled(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9})


def format_bytes(nbytes: float) -> str:
    return _scaled(nbytes, {"GiB": GiB, "MiB": MiB, "KiB": KiB, "B": 1})


def format_count(count: float) -> str:
    return _scaled(count, {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "": 1}).rstrip()


def _scaled(value: float, units: dict[str, float]) -> str:
    unit = next((unit for unit, size in units.items() if abs(value) >= size), list(units)[-1])
    number = value / units[unit]
    return f"{number:.0f} {unit}" if abs(number) >= 100 else f"{number:.3g} {unit}"
