"""The pages, in Chromium."""

import re

import pytest

from focl.profiling import profile_page, timeline_plots
from focl.profiling.capture import Span
from focl.profiling.records import STILL_SEARCHING, Command, Trial, Tuning
from tests.profiling.test_files import HOSTILE, report  # noqa: F401

DATA = "plot => plot.data"


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def test_the_page_sorts_and_zooms_offline(report, tmp_path, browser_page):  # noqa: F811
    page, troubles, requests = browser_page, [], []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: troubles.append(dialog))
    page.on("request", lambda request: requests.append(request.url))
    address = report.save(tmp_path / "p.html", by_size=True).as_uri()
    page.goto(address)

    kernels = section(page, "Kernels")
    assert "640×480" in kernels.text_content()
    for expected in (HOSTILE[-1], HOSTILE[0]):
        kernels.get_by_text("Mean", exact=True).click()
        assert kernels.locator("td").first.text_content() == expected

    timeline = section(page, "Timeline").locator(".plot")
    assert timeline.locator(".bars .point").count() == len(report.commands) + len(HOSTILE)
    blur = next(each for each in timeline.evaluate(DATA) if each["name"] == "blur")
    assert re.match(r"blur<br>start \S+ s<br>duration \S+ µs<br>size 640×480", blur["hovertext"][0])
    assert not page.locator("[data-title^='Share']").count()  # It would upload the profile.
    width = "plot => plot.layout.xaxis.range[1] - plot.layout.xaxis.range[0]"
    before = timeline.evaluate(width)
    timeline.locator("[data-title='Zoom in']").dispatch_event("click")
    assert timeline.evaluate(width) < before
    assert (troubles, requests, page.locator("img").count()) == ([], [address], 0)


def test_it_opens_with_the_answer_at_any_width_and_in_the_dark(dev, tmp_path, browser_page):
    x, page = dev.zeros(1 << 20), browser_page
    with dev.profile() as prof:
        (x * x + 1).sum().item()
    page.set_viewport_size({"width": 400, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(prof.save(tmp_path / "p.html").as_uri())
    titles = page.locator("h2").all_text_contents()
    assert titles[:4] == ["Where the time went", "Advice", "Roofline", "Timeline"]
    for link, title in zip(page.locator("nav a").all(), titles, strict=True):
        assert page.locator(f"{link.get_attribute('href')} h2").text_content() == title
    assert section(page, "Roofline").locator(".point").count() == 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    for plot in page.locator(".plot").all():
        assert plot.evaluate("plot => plot._fullLayout.paper_bgcolor") == "#161a1f"
        assert plot.evaluate("plot => plot._fullLayout._size.w") > 140


@pytest.mark.parametrize("sample", [1, 0.01])
def test_a_long_run_is_shown_whole(simulated, tmp_path, browser_page, sample):
    device = simulated(sample=sample, timeline=7000)
    for name in ("early", "late"):
        for _ in range(20_000):
            device.run(name, 9500)
    spans = [Span(f"span {each}", 1, 1000, device.now) for each in range(9)]
    browser_page.goto(device.report(spans=spans).save(tmp_path / "p.html").as_uri())
    timeline = section(browser_page, "Timeline")
    load, singly = (each.evaluate(DATA) for each in timeline.locator(".plot").all())
    assert {each["name"] for each in load} == {"early", "late"}
    assert min(x for each in load for x in each["x"]) < 0.01
    for each in load:  # The device was busy 95% of the time, however few launches were timed.
        assert sum(each["y"]) * each["width"] == pytest.approx(0.19, rel=0.2 * (sample < 1) + 1e-3)
    drawn = sum(len(each["x"]) for each in singly if each["name"] != "host spans")
    assert drawn <= timeline_plots.MAX_BARS
    assert f"{drawn:,} are drawn here and {40_000 - drawn:,} are not" in timeline.text_content()
    late = next(each for each in singly if each["name"] == "late")
    assert late["marker"]["color"] != singly[-1]["marker"]["color"]


def test_the_costliest_tuned_kernels_get_plots(simulated, tmp_path, browser_page):
    device, history = simulated(), [Trial(0, "as written", "", 3e-3), Trial(0, "tiled", "", 1e-3)]
    names = [*(f"kernel {each:02}" for each in range(profile_page.MAX_TUNINGS + 1)), "zebra"]
    for cost, name in enumerate([*names, "never tuned"], 1):
        device.run(name, 1000 * cost)
    tunings = [Tuning(name, "64", "tiled", 3.0, history) for name in names[:-1]]
    tunings.append(Tuning("zebra", "64", "as written", 1.0, history, STILL_SEARCHING))
    tunings.append(Tuning("never tuned", "64", "as written", 1.0, history[:1]))
    browser_page.goto(device.report(tunings=tunings).save(tmp_path / "p.html").as_uri())
    tuning = section(browser_page, "Tuning")
    captions = tuning.locator("figcaption").all_text_contents()
    assert captions[0].startswith("zebra") and "never" not in str(captions)
    assert "2 kernels that took less time have no plot" in tuning.text_content()
    assert tuning.locator(".plot").first.evaluate(DATA)[0]["text"] == ["3 ms, 1.00×", "1 ms, 3.00×"]
    zebra = tuning.locator("tr", has_text="zebra").locator("td").all_text_contents()
    assert zebra[2:4] == ["still searching", "~3.00×"]


def test_runs_are_named_when_compared_and_when_merged(simulated, command, tmp_path, browser_page):
    for file, durations in (("old", (9000, 1000, 500)), ("new", (8000, 3000, 600))):
        device = simulated()
        for name, duration in zip("abc", durations, strict=True):
            device.run(Command("kernel", name), duration)
        device.report().save(tmp_path / f"{file}.json")
    command("report", "--compare", "old.json", "new.json", "-o", "compared.html")
    browser_page.goto((tmp_path / "compared.html").as_uri())
    assert browser_page.locator("h1").text_content() == "old.json against new.json"
    assert browser_page.locator("td:first-child").all_text_contents() == ["b", "c", "a"]

    command("report", "old.json", "new.json", "-o", "merged.html")
    browser_page.goto((tmp_path / "merged.html").as_uri())
    runs = section(browser_page, "Kernels").locator("td:first-child").all_text_contents()
    assert runs == ["old (test)"] * 3 + ["new (test)"] * 3
    assert section(browser_page, "Timeline").locator(".plot").count() == 2


def test_the_bench_page_tells_its_curves_apart(command, tmp_path, browser_page):
    command("bench", "--budget", 0.3, "--launches", 100, "-o", "bench.html")
    browser_page.goto((tmp_path / "bench.html").as_uri())
    for plot in browser_page.locator(".plot").all():
        colours = [each["line"]["color"] for each in plot.evaluate(DATA)]
        assert len(set(colours)) == len(colours) > 6
    assert "page-locked" in section(browser_page, "Bandwidth, GB/s").locator("dl").text_content()
