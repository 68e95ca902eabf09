"""What a run's folder takes, and which policy it serves."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.experiment.tiny import WORDS, answers, tiny
from tests.support import ROOT
from vrcpi_torch import VRCPI, UsageError, load_policy
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.experiment.run import train
from vrcpi_torch.system import files

LAST, BEST = Path("run", archive.LAST), Path("run", archive.BEST)


def make_best_unbeatable():
    archive.write(BEST, archive.read(BEST) | {"score": 1e9})


@pytest.fixture
def beaten(vrcpi):
    """A run at step 64, whose best policy is that of step 32."""
    vrcpi("train", *WORDS, "steps=32", "run_dir=run")
    make_best_unbeatable()
    vrcpi("train", "resume=run", "steps=64")
    assert answers(load_policy("run")) == answers(load_policy(BEST)) != answers(load_policy(LAST))


def test_a_folder_serves_its_best_policy_only_until_it_is_passed_uncompared(beaten, vrcpi):
    VRCPI.load("run").save("run")
    assert f"Opened {BEST} (step 32)" in vrcpi("evaluate", "checkpoint=run", "episodes=1")
    agent = VRCPI.load("run").learn(16)
    agent.save("run")
    assert answers(load_policy("run")) == answers(agent.policy)
    assert f"Opened {LAST} (step 80)" in vrcpi("export", "checkpoint=run", "output=policy.pt")
    assert answers(load_policy("policy.pt")) == answers(agent.policy)
    assert f"Opened {LAST} (step 80)" in vrcpi("train", "resume=run")  # which compares them
    assert answers(load_policy("run")) == answers(load_policy(BEST))


def test_a_run_that_goes_on_without_evaluation_serves_its_last_policy(beaten, vrcpi):
    assert "earlier" not in vrcpi("train", "resume=run", "steps=96", "evaluation.episodes=0")
    assert answers(load_policy("run")) == answers(load_policy(LAST))


def test_a_best_score_from_other_episodes_is_measured_again(beaten, vrcpi):
    vrcpi("train", "resume=run", "evaluation.episodes=3")
    assert archive.read(BEST)["score"] <= 20


def test_a_best_policy_that_is_ahead_of_the_last_checkpoint_is_served():
    seen = []
    agent = tiny(values={"evaluation.every": 16})
    train(agent, lambda *_: seen.append(load_policy("run").origin), True, steps=32, run_dir="run")
    assert seen == [f"{LAST} (step 0)", f"{BEST} (step 16)"]


@pytest.mark.parametrize("target", ["run", LAST])
def test_a_folder_takes_only_a_continuation(beaten, target):
    ahead, branch, behind = VRCPI.load("run"), VRCPI.load("run"), VRCPI.load(BEST)
    ahead.learn(16).save(target)
    held = LAST.read_bytes()
    for agent in (tiny(), tiny().learn(160)):
        with pytest.raises(UsageError, match="holds another run, at step 80"):
            agent.save(target)
    for agent in (behind, branch.learn(160)):
        with pytest.raises(UsageError, match="a later step or another branch"):
            agent.save(target)
    with pytest.raises(UsageError, match="best policy"):
        ahead.save(BEST)
    assert LAST.read_bytes() == held

    ahead.learn(16).save("elsewhere.pt")
    VRCPI.load("elsewhere.pt").learn(16).save(target)
    assert VRCPI.load("run").env_steps == 112
    tiny().save("elsewhere.pt")  # a file of the user's own is theirs to overwrite


def test_train_goes_on_in_the_folder_that_the_agent_came_from(beaten):
    shutil.copytree("run", "copy")
    assert train(VRCPI.load("copy"), quiet=True, steps=80).folder == Path("copy").absolute()
    assert (VRCPI.load("run").env_steps, VRCPI.load("copy").env_steps) == (64, 80)


@pytest.mark.parametrize("evaluated", [False, True])
def test_a_folder_of_an_earlier_format_is_judged_by_its_log(evaluated):
    sample = ROOT / "tests/samples/checkpoints/v3-critic-neural.pt"
    record = torch.load(sample, weights_only=True)
    LAST.parent.mkdir(parents=True)
    shutil.copy(sample, LAST)
    torch.save(record | {"env_steps": 1, "score": 1.0}, BEST)
    scores = {"greedy_return": 0.0, "stochastic_return": 0.0}
    rows = {"step": 1} | scores, {"step": record["env_steps"]} | (scores if evaluated else {})
    Path("run/metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    assert load_policy("run").origin.startswith(str(BEST if evaluated else LAST))

    agent = VRCPI.load("run")
    with pytest.raises(UsageError, match="another run"):
        VRCPI(config=agent.config).save("run")
    agent.learn(1).save("run")
    assert load_policy("run").origin.startswith(str(LAST))


def test_a_checkpoint_that_a_reader_has_open_is_waited_for_or_kept_beside_it(monkeypatch):
    """Windows refuses to replace an open file, with a PermissionError."""
    agent, replace, refusals = tiny(), Path.replace, [1, 2]

    def as_on_windows(draft, target):
        if target.name == "agent.pt" and refusals and refusals.pop():
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    agent.save("agent.pt")
    assert not refusals
    monkeypatch.setattr(files, "PATIENCE", 0.01)
    refusals += [1] * 100
    with pytest.raises(UsageError, match=r"another program.*rename agent-\w+\.pt to agent\.pt"):
        agent.learn(16).save("agent.pt")
    assert sorted(VRCPI.load(file).env_steps for file in Path().iterdir()) == [0, 16]
