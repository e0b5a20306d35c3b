import shutil

import pytest

from focl.profiling.capture import Process
from focl.profiling.recorder import Recorder
from focl.profiling.records import Command, Timing
from focl.profiling.report import Report

# Like NVIDIA's, this device's clock counts from 1970: too far for a double to hold nanoseconds.
DEVICE_EPOCH = 1_800_000_000 * 10**9
# The host's calls lie far enough in the past for any duration to be possible.
HOST_START = 1000


class SimulatedDevice:
    """Feeds a recorder as a device would, from a clock that the test controls."""

    def __init__(self, only=None, sample=1.0, timeline=100_000):
        self.recorder = Recorder(only, sample, timeline)
        self.recorder._random.seed(7)
        self.now = HOST_START

    def run(self, command, duration, *, queue="default", wait=500, advance=True, stamps=None):
        if isinstance(command, str):
            command = Command("kernel", command, size=(64,))
        timed = self.recorder.due(command) <= 0
        self.recorder.count(command, 1)
        queued = DEVICE_EPOCH + self.now + 50
        stamps = stamps or (queued, queued + 10, queued + wait, queued + wait + duration)
        if timed:
            self.recorder.record(Timing(command, queue, 1, self.now, self.now + 100, *stamps))
        self.now += wait + duration if advance else 200

    def process(self, name="test", offset=0, **parts):
        elapsed = (self.now - HOST_START) * 1e-9
        return Process(name, offset, [self.recorder.capture("simulated", elapsed)], **parts)

    def report(self, **parts):
        return Report([self.process(**parts)])


@pytest.fixture(scope="session")
def simulated():
    return SimulatedDevice


@pytest.fixture
def browser_page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=quiet)
        yield browser.new_context(offline=True).new_page()
        browser.close()


@pytest.fixture
def write_script(tmp_path):
    def write(text):
        (tmp_path / "script.py").write_text(text, encoding="utf-8")
        return "script.py"

    return write
