import numpy as np
import pytest

from focl.compiler import loader
from focl.compiler.diagnostics import explain
from focl.compiler.loader import load
from focl.errors import CompileError


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "mes noyaux é"
    folder.mkdir()

    def write(**texts):
        for name, text in texts.items():
            (folder / f"{name}.h").write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder / f"{next(iter(texts))}.h"

    return write


def test_lines_locate_to_their_files(files):
    main = files(a='first\n#include "b.h" // why\nlast', b="\ufeffone\r\ntwo é\r\n")
    source = load(main, {"N": 3})
    assert source.text == "#define N 3\nfirst\none\ntwo é\nlast\n"
    assert source.locate(4) == (str(main.with_name("b.h")), 2, "two é")
    assert source.locate(5) == (str(main), 3, "last")
    assert source.prefixed("more").locate(6) == source.locate(5)


def test_no_break_spaces_are_spaces_outside_literals():
    assert load('int\xa0x; f("a\xa0b");').text == 'int x; f("a\xa0b");\n'


def test_include_dirs(files):
    folder = files(a="found").parent
    assert load("#include <a.h>", {}, [folder]).text == "found\n"


def test_missing_include_is_an_error_unless_a_condition_may_hide_it():
    with pytest.raises(CompileError, match=r"<source>:2: cannot find no\.h .* include_dirs"):
        load('\n#include "no.h"')
    assert "#error" in load('#if 0\n#include "no.h"\n#endif').text
    commented = '/*\n#include "no.h"\n*/\n// \\\n#include "no.h"\n'
    assert load(commented).text == commented


def test_comments_around_an_include_stay_closed(files):
    main = files(a='/* x\n*/ #include "b.h" /* y\nz */\nend', b="b")
    assert load(main).text == "/* x\n*/ \nb\nend\n"


def test_unguarded_cycle_is_an_error(files):
    with pytest.raises(CompileError, match="include cycle"):
        load(files(a='#include "b.h"', b='#include "a.h"'))


@pytest.mark.parametrize(
    "form", ["/* c\n */\n#ifndef {0}\n#define {0}\n{1}\n#endif // {0}\n", "#pragma once\n{1}\n"]
)
def test_guarded_headers_that_all_include_each_other_appear_once(files, form):
    names = "abcdefghijkl"
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    main = files(**{name: form.format(name.upper(), f"{includes}int {name};") for name in names})
    text = load(main).text
    assert [text.count(f"int {name};") for name in names] == [1] * len(names)


def test_header_seen_only_in_a_branch_is_included_again(files):
    main = files(a='#if X\n#include "b.h"\n#endif\n#include "b.h"', b="#pragma once\nint b;")
    assert load(main).text.count("#ifndef FOCL_ONCE_0\n#define FOCL_ONCE_0\nint b;") == 2


def test_limits(files):
    with pytest.raises(CompileError, match="too large"):
        load(" " * (loader.MAX_CHARACTERS + 1))
    with pytest.raises(CompileError, match="too many includes"):
        load(files(**{f"d{n}": f'#include "d{n + 1}.h"' for n in range(99)}))
    with pytest.raises(CompileError, match="too many includes"):
        load(files(**{f"w{n}": f'#include "w{n + 1}.h"\n' * 2 for n in range(40)}, w40=""))


def test_unreadable_files(files, tmp_path):
    with pytest.raises(CompileError, match="Save it as UTF-8"):
        load(files(a="kernel".encode("utf-16")))
    with pytest.raises(CompileError, match=r"Cannot read .*absent"):
        load(tmp_path / "absent.cl")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, " 1"),
        (None, ""),
        (-2, " (-2)"),
        (np.int64(4), " 4L"),
        (np.uint16, " ushort"),
        (2**63, " 9223372036854775808UL"),
        (1e-9, " 1e-09"),
        (np.float32(0.5), " 0.5f"),
        (-np.inf, " (-INFINITY)"),
        ('"/* a"', ' "/* a"'),
    ],
)
def test_define_values(value, text):
    assert load("", {"X": value}).text == f"#define X{text}\n\n"


@pytest.mark.parametrize(
    "defines", [{"X": "1\nint y;"}, {"X": "1 \\"}, {"X": "/*"}, {"X\n": 1}, {"X": []}, {1: 1}]
)
def test_a_define_cannot_reach_past_its_line(defines):
    with pytest.raises(CompileError, match="Cannot define"):
        load("", defines)


@pytest.mark.parametrize(
    "log",
    [
        "<kernel>:3:5: error: no y\n  y = 1;\n  ^\n",
        "error: /tmp/a b/tempfile.cl:3:5: no y\n",
        "error: /tmp/t.cl:3:5 <Spelling=/tmp/t.cl:1:9>: no y\n",
        "C:\\Temp\\1:3:5: error: no y\n    3 | y = 1;\n      | ^~~\n",
        '"/tmp/OCL1.cl", line 3: error: no y\n  y = 1;\n  ^\n',
    ],
)
def test_logs_of_every_driver_name_the_users_line(log):
    assert explain(log, load("\n  y = 1;", {"N": 1})) == "<source>:2: error: no y\n    y = 1;"
