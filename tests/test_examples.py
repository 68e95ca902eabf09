"""Each program in `examples/`, in brief. Its `main(steps=...)` returns its score."""

import runpy

import pytest

from tests.support import ROOT

# For each example: the steps of a brief run, and a score that an untrained policy does not reach.
BRIEF = {
    "connect_four": (25_000, 0.6),
    "curriculum": (2500, 0.8),
    "custom_encoder": (5000, 3),
    "stock_keeping": (4000, 80),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_an_example_learns(name):
    steps, least = BRIEF[name]
    assert runpy.run_path(str(ROOT / f"examples/{name}.py"))["main"](steps=steps) >= least
