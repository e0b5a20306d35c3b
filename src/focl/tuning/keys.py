"""Where a winner is stored. A first launch asks this without loading the store."""

import hashlib
from pathlib import Path

VERSION = 1


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii((VERSION, parts)).encode()).hexdigest()[:32]


def folder_in(cache_dir: Path) -> Path:
    return cache_dir / "tuning"


def path_of(key: str, cache_dir: Path) -> Path:
    return folder_in(cache_dir) / f"{key}.json"
