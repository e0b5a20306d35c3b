"""Every setting of focl. Each can be given to `configure`, or as FOCL_<NAME> in the environment."""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import platformdirs

from focl.config.thresholds import Thresholds
from focl.errors import ArgumentError

_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True)
_SWITCH |= dict.fromkeys(("0", "false", "no", "off"), False)


def _switch(value: object) -> bool:
    if (text := str(value).strip().lower()) not in _SWITCH:
        raise ValueError("use 1 or 0")
    return _SWITCH[text]


def _path(value: Any) -> Path:
    return Path(value).expanduser()


def _report(value: object) -> bool | Path:
    return _SWITCH.get(str(value).strip().lower(), _path(str(value)))


def _thresholds(value: Thresholds | str) -> Thresholds:
    if isinstance(value, Thresholds):
        return value
    kinds = {name: type(default) for name, default in vars(Thresholds()).items()}
    try:
        pairs = (map(str.strip, pair.split("=")) for pair in value.split(","))
        return Thresholds(**{name: kinds[name](number) for name, number in pairs})
    except (KeyError, ValueError, AttributeError):
        raise ValueError(f"use name=number pairs, with names from {', '.join(kinds)}") from None


@functools.cache
def _user_cache() -> Path:
    return platformdirs.user_cache_path("focl")


@dataclass(frozen=True)
class Config:
    device: Annotated[str | None, str] = None
    """What `focl.device()` selects."""
    debug: Annotated[bool, _switch] = False
    """Check bounds, poison new arrays, and raise each failure from its own launch."""
    profile: Annotated[bool | Path, _report] = False
    """Profile the whole program and report at exit; a path also saves the profile there."""
    tune: Annotated[bool, _switch] = True
    thresholds: Annotated[Thresholds, _thresholds] = field(default_factory=Thresholds)
    tuning_file: Annotated[Path | None, _path] = None
    """Values for named sizes."""
    cache_dir: Annotated[Path, _path] = field(default_factory=_user_cache)
    dump_dir: Annotated[Path | None, _path] = None
    """Where to write the exact source of each program that is built."""
    replace_dir: Annotated[Path | None, _path] = None
    """Where to look for edited dumps, to build in place of the programs that they came from."""


_PARSERS = {name: kind.__metadata__[0] for name, kind in Config.__annotations__.items()}
_VARIABLES = {name: f"FOCL_{name.upper()}" for name in _PARSERS}
_overrides: dict[str, Any] = {}


def settings() -> Config:
    """The configuration now: defaults, then the environment, then `configure`."""
    found = {}
    for name, variable in _VARIABLES.items():
        if name not in _overrides and (text := os.environ.get(variable)):
            found[name] = _parse(name, text, variable)
    return Config(**found, **_overrides)


def configure(**values: object) -> Config:
    """Override settings for programs compiled and devices opened from now on.

    None withdraws an override. Returns the resulting configuration.
    """
    if unknown := values.keys() - _PARSERS.keys():
        raise ArgumentError(f"No setting is named {min(unknown)}. Use {', '.join(_PARSERS)}.")
    given = {name: _parse(name, value, name) for name, value in values.items() if value is not None}
    for name in values:
        _overrides.pop(name, None)
    _overrides.update(given)
    return settings()


def _parse(name: str, value: object, spelling: str) -> Any:
    try:
        return _PARSERS[name](value)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{spelling} cannot be {value!r}: {error}.") from None
