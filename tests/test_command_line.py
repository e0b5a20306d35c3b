"""What all commands have in common."""

import json

import pytest

LOCALES = [
    {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"},
    {"PYTHONIOENCODING": "cp932"},
]


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "empty.py").touch()
    (tmp_path / "folder.json").mkdir()
    (tmp_path / "k.cl").write_text("// é\nkernel void k(global int *y) { *y = A + B; }", "utf-8")


def test_each_output_is_written_and_a_page_has_its_plots(command, tmp_path):
    command("demo", "--size", 16, "-o", "a.html", "-o", "a.json")
    command("report", "a.json", "-o", "b.csv", "-o", "b.json")
    command("profile", "-o", "c.csv", "-o", "c.json", "empty.py")
    assert len(list(tmp_path.glob("[abc].*"))) == 6
    assert "Plotly.react" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("words", ["--json list", "list --json", "--json", "--json clear"])
def test_json_stands_anywhere(command, tmp_path, words):
    assert json.loads(command("cache", *words.split(), FOCL_CACHE_DIR=str(tmp_path)).stdout)


@pytest.mark.parametrize(
    "words",
    [
        "profile -o folder.json empty.py",
        "bindings .",
        "demo --size 10000000",
        "check \x1b[31m.cl",
        "check k.cl --\x1b[31m",
        "report empty.py",
        "cache import k.cl",
    ],
    ids=ascii,
)
def test_a_mistake_fails_with_a_plain_message(command, words):
    result = command(*words.split(), check=False)
    assert result.returncode and result.stderr
    assert "Traceback" not in result.stderr and "\x1b" not in result.stderr


@pytest.mark.parametrize("locale", LOCALES, ids=["ascii", "cp932"])
@pytest.mark.parametrize("words", ["demo --size 16", "demo --help", "check k.cl", "check --µ"])
def test_no_locale_crashes_it(command, locale, words):
    assert "Traceback" not in command(*words.split(), check=False, **locale).stderr


def test_options_are_split_as_in_python(command):
    assert "k(global int *y)" in command("check", "k.cl", "--options", "-DA=1 -D B=2 -w").stdout
