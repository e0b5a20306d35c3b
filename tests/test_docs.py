import re
from pathlib import Path

import pytest

import focl

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"]


def read(page):
    return page.read_text(encoding="utf-8")


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", sorted(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, script):
    plain_install = "import sys; sys.modules.update(mako=None, scipy=None)\n"
    assert "Traceback" not in script(plain_install + code_of(page), timeout=280).stderr


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", read(page))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_has_every_public_name_and_setting():
    reference = read(ROOT / "docs/reference.md")
    names = [*focl.__all__, *(f"FOCL_{name.upper()}" for name in vars(focl.configure()))]
    assert [name for name in names if not re.search(rf"\b{name}\b", reference)] == []
