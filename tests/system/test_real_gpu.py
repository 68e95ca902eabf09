"""What a simulated GPU cannot show: that CUDA's kernels take our tensors, and that runs learn."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor

from tests import zoo
from tests.actions.test_learning import ACTIONS, any_task
from tests.envs.held import Tensors
from tests.networks.test_own import EVERYTHING, TINY, Busy, Noise
from tests.support import agent_for, assert_identical
from vrcpi_torch import VRCPI, load_policy
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.starts.recording import record
from vrcpi_torch.tools.distil import distil
from vrcpi_torch.tools.export import export

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

FRAMES = spaces.Box(0, 255, (4, 42, 42), np.uint8)
CASES = {
    **{name: (any_task(name), {}) for name in ACTIONS},
    "memory": (any_task("nested"), {"memory": True}),
    "frames": (lambda: Noise(FRAMES), {}),
    "frames with memory": (lambda: Noise(FRAMES), {"memory": True}),
    "frames with reals": (lambda: zoo.AnySpaces(FRAMES, ACTIONS["nested"]), {}),
    "all parts": (lambda: Noise(EVERYTHING), {}),
    "extractor": (lambda: Noise(EVERYTHING), {"encoder": CombinedExtractor}),
    "encoder": ("CartPole-v1", {"encoder": Busy}),
    "encoder with reals": ("Pendulum-v1", {"encoder": Busy}),
}


@pytest.mark.parametrize(("env", "keywords"), CASES.values(), ids=CASES)
def test_a_run_is_saved_whole_and_its_policy_plays_on_the_host(env, keywords):
    agent = agent_for(env, TINY | {"env.max_steps": 5}, device="cuda", **keywords).learn(40)
    agent.save("agent.pt")
    encoder = keywords.get("encoder")
    loaded = VRCPI.load("agent.pt", env, encoder=encoder)
    assert loaded.device.type == "cuda"
    assert_identical(loaded.record()["learner"], agent.record()["learner"])
    assert loaded.learn(1).env_steps > agent.env_steps
    policies = agent.policy, load_policy("agent.pt", encoder=encoder)
    there, here = (evaluate(policy, env, 2).greedy.mean for policy in policies)
    assert there == pytest.approx(here, rel=0.05)


def test_a_policy_is_learnt_exported_distilled_and_started_from():
    policy = VRCPI(zoo.Echo, device="cuda").learn(2000).policy
    arguments = export(policy, "policy.pt2").values()
    assert torch.export.load("policy.pt2").module()(*arguments).is_cpu
    policy.save("policy.pt")
    record(policy, "logs.npz", zoo.Echo, episodes=20)
    starts = {"start_from": "policy.pt"}, {"data": "logs.npz"}
    heirs = [VRCPI(zoo.Echo, device="cuda", **start).learn(1).policy for start in starts]
    for each in (policy, distil(policy, env=zoo.Echo, steps=500), *heirs):
        assert evaluate(each, zoo.Echo, 4).greedy.mean == 5


@pytest.mark.parametrize("make", [zoo.Echo, zoo.Masked, any_task("nested")])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_simulator_on_the_card_gives_the_steps_of_one_on_the_host(make, device):
    here, there = (
        agent_for(Tensors([make] * 4, home), device=device).learn(1).envs
        for home in ("cpu", "cuda")
    )
    assert_identical(here.state_dict(), there.state_dict())
