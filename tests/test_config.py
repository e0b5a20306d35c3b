from pathlib import Path

import pytest

import focl


def test_arguments_outrank_the_environment(monkeypatch):
    monkeypatch.setenv("FOCL_TUNE", "off")
    monkeypatch.setenv("FOCL_PROFILE", "run.html")
    monkeypatch.setenv("FOCL_THRESHOLDS", "margin=0.1, rounds=5")
    config = focl.configure()
    assert (config.tune, config.profile) == (False, Path("run.html"))
    assert config.thresholds == focl.Thresholds(margin=0.1, rounds=5)
    assert focl.configure(tune=True).tune
    assert not focl.configure(tune=None).tune


def test_bad_settings_name_the_fix(monkeypatch):
    with pytest.raises(focl.ArgumentError, match=r"No setting is named speed\. Use device, debug"):
        focl.configure(speed=11)
    with pytest.raises(focl.ArgumentError, match="names from warm_up"):
        focl.configure(thresholds="eagerness=1")
    monkeypatch.setenv("FOCL_DEBUG", "maybe")
    with pytest.raises(focl.ArgumentError, match="FOCL_DEBUG cannot be 'maybe': use 1 or 0"):
        focl.configure()
