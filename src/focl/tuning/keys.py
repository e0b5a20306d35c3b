"""Where a winner is stored. A first launch asks this without loading the store."""

import functools
import hashlib
from pathlib import Path

from focl.cache import DiskCache

VERSION = 1


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii((VERSION, parts)).encode()).hexdigest()[:32]


@functools.lru_cache(1)
def shelf_in(cache_dir: Path) -> DiskCache:
    return DiskCache(cache_dir / "tuning", ".json")
