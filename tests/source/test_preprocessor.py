import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from focl.source.conditions import evaluate
from focl.source.loader import load
from focl.source.preprocessor import preprocess
from focl.source.text import NotUnderstoodError


def never_asked(conditions):
    pytest.fail(f"asked the compiler about {conditions}")


def expand(text, ask=never_asked):
    return preprocess(load(text), ask).source.text


def squeezed(text):
    return re.sub(r"\s", "", text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define A A + B\n#define B A\nA", "A + A"),
        ("#define F(x) x * G\n#define G(x) F(x)\nF(2)(9)", "2 * 9 * G"),
        ("#define F(x) [x]\nF F(F(1)) F((a, b))", "F [[1]] [(a, b)]"),
        ("#define N 4\n#define C(a, b) a ## b\n#define X(a, b) C(a, b)\nC(f,N) X(f,N)", "fN f4"),
        ("#define C(a, b) a ## b\nC(,x) C(y,) C(,)", "x y"),
        ('#define S(x) #x\nS( a  "b\\n" )', r'"a \"b\\n\""'),
        ("#define P(f, ...) p(f, ##__VA_ARGS__)\nP(1) P(1, 2, 3)", "p(1) p(1, 2, 3)"),
        ('#define N 1\n"N" 1e+N /* N */ N\\\nN', '"N" 1e+N NN'),
        ("#define N 8\n#pragma unroll N", "#pragma unroll 8"),
        ("#if 0\n#error no\n#if 1\na\n#endif\n#elif defined X || 2 > 1\nb\n#else\nc\n#endif", "b"),
        ("#ifndef __MY_H__\n#ifdef __OPENCL_VERSION__\n__LINE__\n#endif\n#endif", "3"),
    ],
)
def test_expansion(text, expected):
    assert squeezed(expand(text)) == squeezed(expected)


def test_tokens_do_not_fuse_and_lines_keep_their_numbers():
    lines = expand("#define M(x) \\\n -x\n/*\n*/\n-M(-\n1)\nend").split("\n")
    assert lines[4].split() == ["-", "-", "-", "1"]
    assert lines[6] == "end"


def test_the_compiler_is_asked_in_batches_and_only_when_it_matters():
    batches = []

    def ask(conditions):
        batches.append(list(conditions))
        return ["cl_b" not in condition for condition in conditions]

    text = "#ifdef cl_a\n#ifdef cl_c\nc\n#endif\n#endif\n#ifdef cl_b\nb\n#endif"
    assert squeezed(expand(text, ask)) == "c"
    assert batches == [["defined(cl_a)", "defined(cl_b)"], ["defined(cl_c)"]]
    pragmas = "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"
    assert expand(pragmas) == pragmas


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("(2 + 3) * 4 == 0x14 && 010 == 8", True),
        ("1 ? 0 : 1 / 0", False),
        ("2 -1 == 1", True),
        ("-1 < 0u", None),
        ("-7 / 2 == -3", None),
        ("1 << 64", None),
        ("'a' == 97", None),
    ],
)
def test_conditions_are_exact_or_left_to_the_compiler(condition, value):
    assert evaluate(condition) is value


@pytest.mark.parametrize("body", ["M{0}(x) M{0}(x)", "M{0}(x x)", "M{0}(x##x)"])
def test_expansion_is_bounded(body):
    macros = "".join(f"#define M{n}(x) {body.format(n + 1)}\n" for n in range(60))
    with pytest.raises(NotUnderstoodError, match="expand past"):
        expand(f"{macros}M0(a)")


PHRASES = st.lists(
    st.sampled_from(["A", "B", "F", "G", "x", "y", "F(x)", "G(A, F)", "(B)", "G(,y)", "x##y", "+"]),
    max_size=5,
).map(" ".join)


@pytest.mark.skipif(not shutil.which("cpp"), reason="needs a C preprocessor to compare with")
@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.tuples(PHRASES, PHRASES, PHRASES, PHRASES, PHRASES))
def test_agrees_with_a_real_preprocessor(phrases):
    text = "#define A {}\n#define B {}\n#define F(x) {}\n#define G(x, y) {}\n{}\n".format(*phrases)
    real = subprocess.run(["cpp", "-P"], input=text, text=True, capture_output=True)
    if real.returncode == 0:
        assert squeezed(expand(text)) == squeezed(real.stdout)
