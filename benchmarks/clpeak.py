"""`focl bench` beside clpeak.

Two independent tools should describe a device alike. clpeak's figure is its best over all vector
widths, its transfers are the blocking ones, and its latency is from queued to start. It must be on
the PATH (Debian's `clpeak`) and see the same device. Its arithmetic kernels run one chain of
dependent operations per item, where focl's run eight; a CPU needs those to reach its peak.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.harness import Row
from focl.bench.survey import ARITHMETIC, BANDWIDTH, LATENCY, plan
from focl.driver.bare import EMPTY

TESTS = ["--compute-sp", "--compute-dp", "--transfer-bandwidth", "--kernel-latency"]


def rows(dev):
    if not shutil.which("clpeak"):
        yield Row("not measured", note="clpeak is not installed")
        return
    theirs = _report_on(dev)
    sections = plan(dev, EMPTY, warm_up=100, launches=5000, budget=10)

    def beside(what, figure, unit, path, scale=1):
        best = max(float(element.text) for element in theirs.iterfind(path))
        return Row(what, figure, unit, "clpeak", best * scale)

    rates = {each.name.partition(",")[0]: each.rate for each in sections[ARITHMETIC]}
    yield beside("single precision", rates["float"], "GFLOP/s", "single_precision_compute/*")
    if "double" in rates:
        yield beside("double precision", rates["double"], "GFLOP/s", "double_precision_compute/*")

    # The largest size comes last.
    rates = {each.name.partition(",")[0]: each.rate for each in sections[BANDWIDTH]}
    yield beside("upload", rates["plain up"], "GB/s", "transfer_bandwidth/enqueuewritebuffer")
    yield beside("download", rates["plain down"], "GB/s", "transfer_bandwidth/enqueuereadbuffer")

    medians = {each.name: np.median(each.seconds) for each in sections[LATENCY]}
    stages = ("queued to submit", "submit to start")
    latency = sum(medians[f"one by one, profiling, event: {stage}"] for stage in stages)
    yield beside("launch latency", latency, "s", "kernel_launch_latency", scale=1e-6)


def _report_on(dev):
    # clpeak selects by number, and its loader may not list the platforms that PyOpenCL's does.
    for p, platform in enumerate(_clpeak("--kernel-latency").iter("platform")):
        for d, device in enumerate(platform.iter("device")):
            if device.get("name").strip() == dev.name:
                return _clpeak("-p", str(p), "-d", str(d), *TESTS).find("platform/device")
    raise LookupError(f"clpeak does not see {dev.name}.")


def _clpeak(*options):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = ["clpeak", *options, "--enable-xml-dump", "-f", report]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return ElementTree.parse(report)
