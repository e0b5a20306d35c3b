"""The compiler on other people's kernels

Every `.cl` file of silx, pyFAI and gputools, which pip fetches into a temporary folder. Those
packages join files and define macros from Python, so a file is completed from PyOpenCL's compiler
errors: an unknown macro becomes 16, or `float` if it stands for a type, and an unknown function or
type brings in the shortest file that defines it. Shares count the kernels of the files that
PyOpenCL then builds. No kernel is run, so "may" says what tuning is allowed to try, not what it
gains.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import pyopencl as cl

import focl
from benchmarks.harness import AtMost, Peer, Row, seconds_of
from focl.compiler import pipeline
from focl.compiler.frontend.program import parse
from focl.compiler.interface import RefusalError
from focl.compiler.loader import load
from focl.compiler.passes.bounds import CheckBounds
from focl.compiler.passes.reporting import Report
from focl.compiler.unit import Dialect

PACKAGES = ["silx==3.1.3", "pyFAI==2026.9.0", "gputools==0.3.1"]
_MISSING = re.compile(
    r"(undeclared identifier|unknown type name|(?:of|undeclared) function) '(\w+)'"
)


def rows(dev):
    if dev.type != "cpu":  # The answers hardly depend on the device.
        return
    counts, seconds, context = Counter(), [], Peer(dev).queue.context
    warnings.simplefilter("ignore", cl.CompilerWarning)
    with tempfile.TemporaryDirectory() as folder:
        texts = list(map(_text, _fetch(Path(folder))))
    for text in texts:
        if whole := _completed(context, text, texts):
            seconds.append(seconds_of(_analyse, whole))
            counts.update(_survey(dev, whole, text))
    yield Row("files", len(texts), "files", note=f"PyOpenCL builds {len(seconds)} once completed")
    yield Row("that focl does not build", counts[REFUSED], "files", target=AtMost(cpu=0))
    yield Row("parsing and analysis of a whole file, median", statistics.median(seconds))
    yield Row("parsing and analysis of a whole file, longest", max(seconds))
    yield Row("kernels", counts["kernels"], "kernels")
    misprinted = counts["kernels"] - counts[PRINTED]
    yield Row("that do not build after the printer", misprinted, "kernels", target=AtMost(cpu=0))
    for what in _VERDICTS:
        yield Row(what, counts[what] / counts["kernels"], "%", note=f"{counts[what]} kernels")


REFUSED, PRINTED = "refused", "printed"
_VERDICTS = UNDERSTOOD, SHAPED, REWRITTEN, CHECKED, FULLY_CHECKED = [
    "understood",
    "focl may choose the work-groups on a GPU",
    "focl may also rewrite the kernel",
    "builds with bounds checks",
    "has a bounds check on every access",
]


def _fetch(folder):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", folder, *PACKAGES], check=True)
    return sorted(folder.rglob("*.cl"))


def _text(path):
    """Without includes, which silx and pyFAI drop too."""
    return re.sub(r"(?m)^#include.*", "", path.read_text("utf-8-sig", errors="replace"))


def _analyse(text):
    unit = parse(load(text), Dialect())
    for name in unit.kernels:
        pipeline.facts_of(unit, name, (), uneven_groups=False, exact_arithmetic=False)


def _survey(dev, whole, text):
    try:
        program = dev.compile(whole)._compiled
    except focl.Error as error:
        print(error, file=sys.stderr)
        yield REFUSED
        return
    for name, facts in program.known.facts.items():
        if re.search(rf"\b{name}\s*\(", text):  # Not a kernel of a file that was brought in.
            yield "kernels"
            yield from [UNDERSTOOD] * facts.understood + [SHAPED] * facts.reshapeable
            yield from [REWRITTEN] * (facts.reshapeable and not (facts.interacts or facts.escapes))
            try:
                program.derive(name, [])
                yield PRINTED
                legend = program.derive(name, [CheckBounds(), Report(late=True)]).interface.legend
                yield from [CHECKED] + [FULLY_CHECKED] * (not legend.unchecked)
            except (RefusalError, focl.CompileError) as error:
                print(f"{name}: {error}", file=sys.stderr)


def _completed(context, text, library):
    defines, parts = {}, [text]
    while True:
        whole = "\n".join([*(f"#define {name} {value}" for name, value in defines.items()), *parts])
        try:
            cl.Program(context, whole).build(cache_dir=False)
            return whole
        except cl.Error as error:
            missing = _MISSING.findall(str(error))
        macros = {name: "float" if "type" in kind else 16 for kind, name in missing[::-1]}
        macros = {name: macros[name] for name in macros.keys() - defines.keys() if name.isupper()}
        needed = [part for _, name in missing for part in _defining(name, library)]
        if fresh := [part for part in needed if part not in parts]:
            parts.insert(0, fresh[0])
        elif macros:
            defines |= macros
        else:
            return None


def _defining(name, library):
    definition = re.compile(rf"\w\s+{name}\s*\([^;()]*\)\s*\{{|\}}\s*{name}\s*;|#define {name}\(")
    return sorted(filter(definition.search, library), key=len)[:1]
