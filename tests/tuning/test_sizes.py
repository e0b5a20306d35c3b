"""Named sizes: defaults, overrides and tuning files."""

from pathlib import Path

import pytest

from focl.errors import ArgumentError
from focl.ndrange import Target
from focl.sizes import LARGEST_FILE, resolve

GPU = Target("gpu", "NVIDIA Corporation", 132, 1024, (1024, 1024, 64), 49152)
CPU = Target("cpu", "GenuineIntel", 8, 4096, (4096, 4096, 4096), 1 << 20)
SMALL = Target("gpu", "ARM", 2, 128, (128, 128, 128), 16384)
DECLARED = {"G": "group", "N": "groups", "T": "tile", "C": "threshold", "W": "lockstep", "OWN": 7}


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (GPU, [256, 528, 32, 32768, 32, 7]),
        (CPU, [32, 8, 4, 8, 1, 7]),
        (SMALL, [128, 8, 11, 32768, 1, 7]),
    ],
)
def test_defaults_follow_the_device_and_its_limits(target, expected):
    assert list(resolve(DECLARED, target, "a.cl").values()) == expected


def test_a_name_outranks_its_class_and_later_overrides_win():
    declared = {"A": "tile", "B": "tile", "C": 5}
    sizes = resolve(declared, GPU, "a.cl", {"A": 2, "tile": 4, "C": 1}, {"tile": 8, "C": 6})
    assert dict(sizes) == {"A": 2, "B": 8, "C": 6}
    assert repr(sizes) == "Sizes(A=2 (tile), B=8 (tile), C=6 (own))"


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ArgumentError, match=r"'TIEL'.*TILE \(tile\)"):
        resolve({"TILE": "tile"}, GPU, "a.cl", {"TIEL": 8})
    sizes = resolve({"TILE": "tile"}, GPU, "a.cl")
    with pytest.raises(ArgumentError, match=r"^There is no size 'TIEL'.*TILE \(tile\)"):
        sizes["TIEL"]
    assert "TIEL" not in sizes


@pytest.mark.parametrize(
    "declared", [{"A": "tiel"}, {"A": 1.5}, {"A": -1}, {"A": True}, {"A\n#x": 1}, {"tile": 1}]
)
def test_a_bad_declaration_is_refused(declared):
    with pytest.raises(ArgumentError):
        resolve(declared, GPU, "a.cl")


def test_a_tuning_file_works_as_people_save_it(tmp_path):
    path = tmp_path / "réglages du jour.toml"
    text = '# café\r\ntile = 8\r\n["a.cl"]\r\nOWN = 9\r\n["b.cl"]\r\nOTHER = 1\r\n'
    path.write_bytes(text.encode("utf-8-sig"))
    sizes = resolve(DECLARED, GPU, Path("a.cl"), path)
    assert (sizes["T"], sizes["OWN"]) == (8, 9)
    sizes.save(path)
    assert resolve(DECLARED, GPU, "a.cl", path) == sizes


@pytest.mark.parametrize(
    "text",
    ["T =", "version = 2", "T = 'big'", "#" * (LARGEST_FILE + 1), "T = " + "[" * 30_000],
    ids=["syntax", "version", "type", "size", "nesting"],
)
def test_a_bad_tuning_file_is_refused(tmp_path, text):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(ArgumentError):
        resolve(DECLARED, GPU, "a.cl", tmp_path / "bad.toml")


@pytest.mark.parametrize("table", ["a.cl", '"a.cl"', "a", '"./a.cl"', '"A.CL"', r"'src\a.cl'"])
def test_a_table_applies_however_it_spells_the_program(tmp_path, table):
    (tmp_path / "src").mkdir()
    (program := tmp_path / "src" / "a.cl").touch()
    (tmp_path / "sizes.toml").write_text(f"[{table}]\nOWN = 9")
    assert resolve(DECLARED, GPU, program, tmp_path / "sizes.toml")["OWN"] == 9


def test_a_table_that_may_be_meant_for_the_program_is_refused(tmp_path):
    (tmp_path / "sizes.toml").write_text('["elsewhere/a.cl"]\nOWN = 9')
    with pytest.raises(ArgumentError, match=r'write \["a.cl"\]'):
        resolve(DECLARED, GPU, tmp_path / "a.cl", tmp_path / "sizes.toml")
