import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import zoo
from tests.experiment.tiny import files_up_to
from tests.support import ROOT, agent_for, assert_identical
from vrcpi_torch import VRCPI, UsageError, load_policy
from vrcpi_torch.checkpoints import archive
from vrcpi_torch.experiment.folder import read_config

RELEASED = sorted((ROOT / "tests/samples/checkpoints").glob("*.pt"))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.fixture
def saved():
    VRCPI("CartPole-v1").learn(1).save("agent.pt")
    return Path("agent.pt")


@pytest.mark.parametrize("load", [load_policy, VRCPI.load])
def test_bad_files_get_one_line_and_run_nothing(load, saved):
    record = torch.load(saved, weights_only=True)
    torch.save(record | {"policy": Trap()}, "pickled.pt")
    torch.save(record | {"version": archive.VERSION + 1}, "later.pt")
    torch.save({"weight": torch.ones(2)}, "foreign.pt")
    Path("cut.pt").write_bytes(saved.read_bytes()[:5000])
    Path("empty.pt").touch()
    causes = {"pickled": "more than tensors", "later": "Upgrade", "foreign": "not a checkpoint"}
    for name, cause in (
        causes | {"cut": "cut off", "empty": "cut off", "no": "no checkpoint"}
    ).items():
        with pytest.raises(UsageError, match=cause) as caught:
            load(f"{name}.pt")
        assert "\n" not in str(caught.value)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("env", "id", "planted:Env-v0"),
        ("env", "wrappers", [{"name": "planted:Wrapper"}]),
        ("env", "restart", "planted:restart"),
        ("oracle", "name", "planted:Oracle"),
    ],
)
def test_a_module_that_only_the_file_names_is_not_imported(section, key, value, saved, vrcpi):
    Path("planted.py").write_text("import os; os.mkdir('sprung')")
    record = torch.load(saved, weights_only=True)
    kept = record["config"][section] if section == "env" else {}
    record["config"][section] = kept | {key: value}
    archive.write(Path("run", archive.LAST), record)
    with pytest.raises(UsageError, match=r"planted:.*trust=true"):
        VRCPI.load("run")
    assert "trust=true" in vrcpi.error("train", "resume=run")
    assert "trust=true" in vrcpi.error("evaluate", "checkpoint=run", "certify=true")
    assert "trust=true" in vrcpi.error("export", "checkpoint=run", "output=p.pt", "distil=mlp")
    assert not Path("sprung").exists()


def test_repeating_the_name_is_trust():
    VRCPI("tests.zoo:Echo-v0").learn(1).save("agent.pt")
    assert VRCPI.load("agent.pt", "tests.zoo:Echo-v0").env_steps == 256
    assert VRCPI.load("agent.pt", trust=True).env_steps == 256


def test_a_full_disk_leaves_the_earlier_checkpoint(saved):
    agent = VRCPI.load(saved).learn(1)
    with files_up_to(30_000), pytest.raises(OSError, match=r"Cannot write agent.pt.*too large"):
        agent.save(saved)
    assert VRCPI.load(saved).env_steps == 256
    assert list(Path().iterdir()) == [saved]


def test_what_could_not_be_loaded_is_not_saved(saved):
    with pytest.raises(UsageError, match="cannot hold numpy"):
        agent_for("Counter-v0", {"env.kwargs.length": np.int64(4)}).save(saved)
    assert VRCPI.load(saved).env_steps == 256


def test_the_environment_must_fit(saved):
    with pytest.raises(UsageError, match=r"float32\[4\].*2 actions.*float32\[6\].*3 actions"):
        VRCPI.load(saved, "Acrobot-v1")
    VRCPI(zoo.Counter).save("function.pt")
    with pytest.raises(UsageError, match="Python function"):
        VRCPI.load("function.pt")


def test_files_hold_only_what_is_used(saved):
    VRCPI.load(saved).policy.save("policy.pt")
    assert Path("policy.pt").stat().st_size < 40_000
    assert saved.stat().st_size < 250_000
    with pytest.raises(UsageError, match="only a policy"):
        VRCPI.load("policy.pt")


@pytest.mark.parametrize(("version", "stem"), [(1, "plain"), (2, "pooled")])
def test_an_earlier_run_folder_keeps_agreeing_with_its_checkpoint(version, stem):
    path = ROOT / f"tests/samples/checkpoints/v{version}-critic-conv.pt"
    Path("config.yaml").write_text(json.dumps(torch.load(path, weights_only=True)["config"]))
    assert read_config(Path()) == load_policy(path).config
    assert read_config(Path()).oracle.stem == stem
    assert read_config(Path()).estimator.rounds == 2


@pytest.mark.parametrize("part", ["estimator", "oracle"])
def test_averaged_weights_change_the_policy_and_resume_exactly(part):
    small = {"estimator.block": 2, "estimator.updates": 3, "oracle.updates": 1}
    plain, averaged = (
        agent_for("CartPole-v1", small | {f"{part}.averaged_over": over}).learn(320)
        for over in (1, 10)
    )
    assert plain.policy.probabilities([0] * 4)[0] != averaged.policy.probabilities([0] * 4)[0]
    averaged.save("agent.pt")
    resumed, unbroken = (each.learn(48).record() for each in (VRCPI.load("agent.pt"), averaged))
    assert_identical(resumed | {"history": None}, unbroken | {"history": None})


def test_a_critic_of_format_2_gives_the_labels_of_its_latest_weights():
    agent = VRCPI.load(ROOT / "tests/samples/checkpoints/v2-critic-neural.pt")
    [(inputs, gains, _)] = agent.algorithm.dataset.batches()
    q = agent.algorithm.estimator.critic.q(inputs, agent.policy.mixture.probabilities(inputs))
    assert gains.abs().max() > 1e-3
    torch.testing.assert_close(gains, q - q.mean(1, keepdim=True))


def test_the_current_format_has_samples():
    assert any(path.name.startswith(f"v{archive.VERSION}-") for path in RELEASED)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:.*Fresh episodes")  # another platform's floats may differ
def test_released_formats_go_on_loading(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    policy, observations = load_policy(path), np.array(expected["observations"])
    answers = {
        "probabilities": lambda: policy.probabilities(observations),
        "actions": lambda: policy.predict(observations, deterministic=True)[0],
    }
    for key in expected.keys() - {"observations", "env_steps"}:
        assert answers[key]() == pytest.approx(np.array(expected[key]), abs=1e-5)
    agent = VRCPI.load(path)
    assert agent.env_steps == expected["env_steps"]
    assert agent.learn(1).env_steps > expected["env_steps"]
