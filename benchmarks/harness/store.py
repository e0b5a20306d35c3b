"""Saved results: a JSON file for each device, holding the last run of each topic."""

import json
import re

from focl.files import replacing

_VERSION = 1


def save(folder, topic, run):
    """Replace this topic's run on this device, and leave the other topics alone."""
    device = run["environment"]["device"]
    path = folder / f"{re.sub(r'[^a-z0-9]+', '-', device.lower()).strip('-')}.json"
    topics = _load(path) if path.exists() else {}
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        saved = {"version": _VERSION, "topics": topics | {topic: run}}
        json.dump(saved, file, indent=1, ensure_ascii=False, default=float)


def load_all(folder):
    """The newest run of each topic on each device, as {topic: {device: run}}."""
    runs = [item for path in sorted(folder.glob("*.json")) for item in _load(path).items()]
    newest = {}
    for topic, run in sorted(runs, key=lambda item: item[1]["environment"]["date"]):
        newest.setdefault(topic, {})[run["environment"]["device"]] = run
    return newest


def _load(path):
    saved = json.loads(path.read_text(encoding="utf-8-sig"))
    if saved.get("version") != _VERSION:
        raise SystemExit(f"{path} does not hold benchmark results of version {_VERSION}.")
    return saved["topics"]
