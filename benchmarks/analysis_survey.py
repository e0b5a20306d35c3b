"""The analysis on other people's kernels

Every `.cl` file in the PyPI wheels of silx and pyFAI, which pip fetches into a temporary folder.
Those packages join files and define macros from Python, so a file is completed from its compiler
errors: an unknown macro becomes 16, and an unknown function or type brings in the shortest file
that defines it. Every file is analysed. Shares count the kernels of the files that then
build. No kernel is run, so "may" says what tuning is allowed to try, not what it gains.
"""

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from focl.compiler.checks.instrument import instrument

import focl
from benchmarks.harness import AtMost, Row, seconds_of
from focl.compiler.analysis import OBSTACLES, analyse
from focl.compiler.loader import load

PACKAGES = ["silx==3.1.3", "pyFAI==2026.9.0"]
_MISSING = re.compile(
    r"(?:undeclared identifier|unknown type name|(?:of|undeclared) function) '(\w+)'"
)


def rows(dev):
    if dev.type != "cpu":  # The answers hardly depend on the device.
        return
    counts, seconds = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        texts = list(map(_text, _fetch(Path(folder))))
    for text in texts:
        try:
            seconds.append(seconds_of(_analyse, text))
            counts.update(_survey(dev, text, texts))
        except Exception as error:
            print(f"crashed: {error!r}", file=sys.stderr)
            counts["crashes"] += 1
    yield Row("files", len(texts), "files", note=f"{counts['built']} build once completed")
    yield Row("crashes", counts["crashes"], "files", target=AtMost(cpu=0))
    yield Row("analysis of a whole file, median", statistics.median(seconds))
    yield Row("analysis of a whole file, longest", max(seconds))
    yield Row("kernels", counts["kernels"], "kernels")
    for what in _VERDICTS:
        yield Row(what, counts[what] / counts["kernels"], "%", note=f"{counts[what]} kernels")


_VERDICTS = UNDERSTOOD, SHAPED, REWRITTEN, CHECKED, FULLY_CHECKED = [
    "understood",
    "focl may choose the work-groups",
    "focl may also rewrite the kernel",
    "builds with bounds checks",
    "has a bounds check on every access",
]


def _fetch(folder):
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    subprocess.run([*download, "--only-binary=:all:", "--dest", folder, *PACKAGES], check=True)
    for wheel in sorted(folder.glob("*.whl")):
        with zipfile.ZipFile(wheel) as archive:
            kernels = [name for name in archive.namelist() if name.endswith(".cl")]
            archive.extractall(folder, kernels)
    return sorted(folder.rglob("*.cl"))


def _text(path):
    """Without includes, which both packages drop too."""
    return re.sub(r"(?m)^#include.*", "", path.read_text("utf-8-sig", errors="replace"))


def _analyse(text):
    analysis = analyse(load(text), lambda conditions: [False] * len(conditions))
    with contextlib.suppress(*OBSTACLES):
        for kernel in analysis.unit.kernels:
            analysis.facts(kernel.name)


def _survey(dev, text, library):
    if (program := _completed(dev, text, library)) is None:
        return
    yield "built"
    module = program._module
    for name in program:
        if re.search(rf"\b{name}\s*\(", text):  # Not a kernel of a file that was brought in.
            facts = module.analysis.facts(name)
            yield "kernels"
            yield from [UNDERSTOOD] * facts.understood + [SHAPED] * facts.reshapeable
            yield from [REWRITTEN] * (facts.reshapeable and not (facts.interacts or facts.prints))
            with contextlib.suppress(focl.CompileError, *OBSTACLES):
                checked = instrument(module.analysis, name, bounds=True, shifted=True)
                module.compile(checked.source)
                yield from [CHECKED] + [FULLY_CHECKED] * (not checked.unchecked)


def _completed(dev, text, library):
    defines, parts = {}, [text]
    while True:
        try:
            return dev.compile("\n".join(parts), defines=defines)
        except focl.CompileError as error:
            missing = _MISSING.findall(error.log)
        macros = {name: 16 for name in missing if name.isupper() and name not in defines}
        needed = [part for name in missing for part in _defining(name, library)]
        if fresh := [part for part in needed if part not in parts]:
            parts.insert(0, fresh[0])
        elif macros:
            defines |= macros
        else:
            return None


def _defining(name, library):
    definition = re.compile(rf"\w\s+{name}\s*\([^;()]*\)\s*\{{|\}}\s*{name}\s*;|#define {name}\(")
    return sorted(filter(definition.search, library), key=len)[:1]
