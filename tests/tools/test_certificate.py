import json

import pytest

from tests import zoo
from tests.support import agent_for
from vrcpi_torch import UsageError
from vrcpi_torch.tools.certificate import certify
from vrcpi_torch.tools.truth import Truth


@pytest.mark.parametrize("env", ["vrcpi/Garnet-v0", "vrcpi/AliasedCorridor-v0"])
def test_the_interval_covers_the_improvement_found(env):
    values = {"oracle.name": "tabular", "algo.gamma": 0.6, "env.count": 16}
    agent = agent_for(env, values | {"algo.eta": 0.1}).learn(1)
    truth = Truth.of(agent)
    pi = truth.tables(agent.policy.mixture)[0]
    covered, runs = 0, 12
    for seed in range(runs):
        found = certify(agent.policy, episodes=4000, seed=seed)
        exact = (truth.mdp.gradient(pi) * (truth.tables(found.challenger)[0] - pi)).sum()
        covered += found.ci95[0] <= exact <= found.ci95[1]
        assert exact == pytest.approx(truth.mdp.local_gap(pi), rel=0.1)
        assert found.ci95[1] - found.ci95[0] < exact
    assert covered >= runs - 2


def test_the_command_applies_the_lemmas(vrcpi):
    agent_for("vrcpi/Garnet-v0", {"algo.gamma": 0.5}).learn(1).save("agent.pt")
    words = "certify=true", "d_infinity=3", "c_infinity=5", "output=out.json", "env.max_steps=20"
    assert "improvement that the oracle can find" in vrcpi(
        "evaluate", "checkpoint=agent.pt", *words
    )
    with open("out.json") as file:
        found = json.load(file)["certificate"]
    assert (found["lemma_4"], found["lemma_7"]) == pytest.approx(
        [n * found["ci95"][1] for n in (6, 5)]
    )


def test_episodes_without_a_reward_certify_nothing():
    with pytest.raises(UsageError, match="certify nothing"):
        certify(agent_for("vrcpi/CombinationLock-v0", {"algo.floor": 0}).policy, episodes=50)


def test_a_simulator_that_exists_only_once_is_certified():
    env = zoo.Echo()
    policy = agent_for(lambda: env, {"oracle.name": "tabular"}, num_envs=1).learn(1).policy
    assert certify(policy, lambda: env, episodes=100).episodes == 50
