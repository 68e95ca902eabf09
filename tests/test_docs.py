"""Each page's `python` and `sh` blocks, in order. One that begins with `# NAME.EXT` is a file."""

import re
import shlex
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.support import ROOT
from vrcpi_torch.cli import help

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def shortened(words):
    """Words that make a command quick, unless the page goes on to check what it learnt."""
    if words[0] in ("evaluate", "export"):
        return ["episodes=2", *["distil_steps=400"] * ("distil=tree" in words)]
    if words[0] == "tune":
        return ["steps=256", "trials=1", "rescore=2", "evaluation.episodes=1"]
    if words[0] == "train" and "run_dir=runs/corridor" not in words:
        return ["steps=256", "evaluation.episodes=1"]
    return []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs(page, vrcpi, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", Mock())  # it would want an account
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("mlruns").resolve().as_uri())
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
            monkeypatch.syspath_prepend(Path.cwd())
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for program, *words in map(shlex.split, code.splitlines()):
                assert program == "vrcpi"
                vrcpi(*words, *shortened(words), *["seed=0"] * ("-m" in words))
    if mlflow := names.get("mlflow"):
        run = mlflow.active_run().info.run_id
        mlflow.end_run()
        logged = mlflow.MlflowClient().get_metric_history(run, "advantage")
        assert [point.step for point in logged] == [256, 512, 768, 1024]


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == help.markdown()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
