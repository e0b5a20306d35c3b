import pytest

from focl.compiler import pipeline
from focl.compiler.frontend.program import parse
from focl.compiler.loader import load
from focl.compiler.unit import Dialect


@pytest.fixture(scope="session")
def unit_of():
    return lambda text, **defines: parse(load(text, defines), Dialect())


@pytest.fixture(scope="session")
def facts_of(unit_of):
    """What is proved of the kernel `k`."""
    return lambda text, exact=False: pipeline.facts_of(unit_of(text), "k", (), False, exact)


@pytest.fixture(scope="session")
def rewritten(unit_of):
    """The kernel `k` after some passes, on one line."""
    return lambda text, *passes: " ".join(pipeline.rewrite(unit_of(text), "k", passes)[0].split())
