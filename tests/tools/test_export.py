import json
import re

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from tests import zoo
from tests.support import agent_for, box_format, dataset_of
from vrcpi_torch import VRCPI, UsageError, load_policy
from vrcpi_torch.config import TreeConfig
from vrcpi_torch.tools.distil import distil
from vrcpi_torch.tools.export import export
from vrcpi_torch.tools.small_tree import refit, small_tree

IMAGE = spaces.Box(0, 255, (12, 12, 3), np.uint8)
PAIR = spaces.Dict(k=spaces.Discrete(3, start=-1), x=spaces.Box(999, 1001, (2,)))
TASKS = {
    "box": ("CartPole-v1", {}, spaces.Box(-1, 1, (4,))),
    "masked": ("Taxi-v4", {}, spaces.Discrete(500)),
    "image": (lambda: zoo.AnySpaces(IMAGE, spaces.Discrete(3)), {}, IMAGE),
    "table": ("Taxi-v4", {"oracle.name": "tabular"}, spaces.Discrete(500)),
    "tree": (lambda: zoo.AnySpaces(PAIR, spaces.Discrete(3)), {"oracle.name": "tree"}, PAIR),
}


@pytest.mark.parametrize(("env", "values", "space"), TASKS.values(), ids=TASKS)
def test_exported_programs_give_the_policys_probabilities(vrcpi, env, values, space):
    agent = agent_for(env, values).learn(1000)
    agent.save("agent.pt")
    for name in ("policy.onnx", "policy.pt2"):
        vrcpi("export", "checkpoint=agent.pt", f"output={name}")
    session, program = onnxruntime.InferenceSession("policy.onnx"), torch.export.load("policy.pt2")
    assert (
        json.loads(session.get_modelmeta().custom_metadata_map["actions"])
        == agent.policy.actions.tolist()
    )
    space.seed(0)
    for count in (1, 37):
        samples, masks = [space.sample() for _ in range(count)], None
        feed = {"observation": np.array(samples)}
        if space is PAIR:
            feed = {f"observation.{key}": np.array([s[key] for s in samples]) for key in space}
        if env == "Taxi-v4":
            feed["action_mask"] = masks = np.eye(6, dtype=bool)[
                np.random.default_rng(0).integers(6, size=(3, count))
            ].any(0)
        expected = agent.policy.probabilities(samples, masks)
        from_torch = program.module()(*map(torch.from_numpy, feed.values())).numpy()
        for probabilities in (session.run(["probabilities"], feed)[0], from_torch):
            assert probabilities == pytest.approx(expected, abs=1e-5)
            assert masks is None or not probabilities[~masks].any()


def test_an_export_reads_large_numbers_digits_and_masks_in_the_observation():
    space = spaces.Dict(
        action_mask=spaces.MultiBinary(2),
        id=spaces.Discrete(10**6, start=1),
        time=spaces.Box(0, 2**62, (1,), np.int64),
    )
    values = [{"action_mask": [1, 1], "id": 999_999, "time": [2**60 + bit]} for bit in (0, 1)]
    policy = agent_for(lambda: zoo.Bit(space, values), {"algo.gamma": 0.0}).learn(500).policy
    values += [values[0] | {"action_mask": [0, 1]}, values[0] | {"id": 1234}]
    examples = export(policy, "policy.onnx")
    feed = {
        name: np.array([value[key] for value in values], example.numpy().dtype)
        for key, (name, example) in zip(space, examples.items(), strict=True)
    }
    [probabilities] = onnxruntime.InferenceSession("policy.onnx").run(["probabilities"], feed)
    assert probabilities == pytest.approx(policy.probabilities(values), abs=1e-5)
    assert probabilities[:3].argmax(1).tolist() == [0, 1, 1]
    assert probabilities[2, 0] == 0


@pytest.mark.parametrize("kind", ["mlp", "tree"])
def test_one_distilled_policy_keeps_the_return(vrcpi, kind):
    VRCPI("Acrobot-v1").learn(6000).save("agent.pt")
    words = f"distil={kind}", "distil_steps=4000", "episodes=10", "leaves=6"
    out = vrcpi("export", "checkpoint=agent.pt", "output=small.pt", *words)
    before, after = map(float, re.findall(r"greedy +(\S+)", out))
    assert min(before, after) > -140
    assert len(load_policy("small.pt").mixture.components) == 1
    assert load_policy("small.pt").describe().count("action") <= 6


def test_a_small_tree_weighs_two_inputs_and_is_exported_as_it_reads():
    rng, format = np.random.default_rng(0), box_format(3, 2)
    points = np.float32(rng.permutation(np.linspace(-1, 1, 1200)).reshape(-1, 3) * [1, 1, 100])
    best = (points[:, 0] - points[:, 2] / 100 > 0).astype(int)
    dataset, config = dataset_of(format, [points], np.eye(2)[best]), TreeConfig(rows=2000)
    plain, tree = (small_tree(dataset, format, config, 2, pairs, rng) for pairs in (False, True))
    policy = agent_for(
        lambda: zoo.AnySpaces(spaces.Box(-100, 100, (3,)), spaces.Discrete(2)),
        {"oracle.name": "tree"},
    ).policy
    oracle = policy.mixture.policy_class
    assert "*" not in oracle.describe(plain)
    question, *rest = oracle.describe(tree).splitlines()
    assert rest == ["    action 0", "else:", "    action 1"]
    by_rule = np.array([not eval(question[3:-1], {"x": x}) for x in points])
    assert (by_rule == best).mean() > 0.97
    policy.mixture = policy.mixture.mixed_with(plain, 1.0, 0.0).mixed_with(tree, 0.9, 0.0)
    export(policy, "tree.pt2")
    answers = torch.export.load("tree.pt2").module()(torch.from_numpy(points))
    assert answers.argmax(1).tolist() == by_rule.tolist()


def test_refitting_moves_a_question_to_where_its_subtrees_differ():
    features, gains = torch.arange(6.0)[:, None], torch.tensor([[1.0, -1]] * 4 + [[-1, 1]] * 2)
    tree = {"feature": torch.tensor([0]), "threshold": torch.tensor([0.5]), "gains": torch.eye(2)}
    refit(tree, 0, features, gains, None)
    assert tree["threshold"].tolist() == [3.5]


def test_export_does_not_overwrite_a_resumable_checkpoint(vrcpi):
    VRCPI("CartPole-v1").save("agent.pt")
    assert "can be resumed" in vrcpi.error("export", "checkpoint=agent.pt", "output=agent.pt")
    assert ".onnx or .pt2" in vrcpi.error("export", "checkpoint=agent.pt", "output=agent.zip")


def test_an_untrained_policy_is_exported_as_the_uniform_one():
    export(agent_for("CartPole-v1").policy, "policy.onnx")
    feed = {"observation": np.zeros((3, 4), np.float32)}
    [probabilities] = onnxruntime.InferenceSession("policy.onnx").run(None, feed)
    assert (probabilities.tolist(), probabilities.dtype) == ([[0.5, 0.5]] * 3, np.float32)


def test_distilling_needs_steps():
    with pytest.raises(UsageError, match="from 0 steps"):
        distil(agent_for("CartPole-v1").policy, steps=0)
    with pytest.raises(UsageError, match="leaves=1"):
        distil(agent_for("CartPole-v1").policy, "tree", leaves=1)
