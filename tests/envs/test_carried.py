"""What an environment carries across episodes survives a resume, an error and an evaluation."""

import copy
from collections import OrderedDict, deque
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from tests import zoo
from tests.envs.held import vector
from tests.support import agent_for, assert_identical
from vrcpi_torch import VRCPI, UsageError
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.tools.certificate import certify
from vrcpi_torch.tools.distil import distil

pytestmark = pytest.mark.filterwarnings("error:.*Fresh episodes")
QUICK = {"estimator.updates": 2, "oracle.updates": 2, "estimator.block": 7, "env.count": 3}

WAYS = {
    "local": lambda: zoo.Levels,
    "object": zoo.Levels,
    "vector": lambda: vector("next_step", zoo.Levels),
    "sb3": lambda: vector("sb3", zoo.Levels),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_level_survives_an_error_and_a_resume(way):
    make = WAYS[way]
    plain = agent_for(make(), QUICK).learn(1).learn(1)
    expected = plain.learn(50).record()["learner"]
    with closing(agent_for(make(), QUICK)) as agent:
        agent.learn(1)
        Path("fault").touch()
        with pytest.raises(ZeroDivisionError):
            agent.learn(1)
        agent.learn(1)
    agent.save("agent.pt")
    with closing(VRCPI.load("agent.pt", env=make())) as agent:
        assert_identical(agent.learn(50).record()["learner"], expected)
    assert agent.envs.states.view(np.float32).min() > 4


def test_workers_keep_the_level_and_send_the_last_info():
    class Telling(zoo.Levels):
        def info(self):
            return {"t": self.t, "unsendable": lambda: None}

    plain, episodes = agent_for(Telling, QUICK).learn(1), []
    record = copy.deepcopy(plain.record())
    record["config"]["env"] |= {"backend": "subprocess", "workers": 2}
    with closing(VRCPI.from_record(record, Telling)) as agent:
        agent.learn(50, lambda _, stats: episodes.extend(stats.episodes))
    assert_identical(agent.record()["learner"], plain.learn(50).record()["learner"])
    assert [each.info for each in episodes] == [{"t": each.length} for each in episodes] != []


def test_copies_may_share_one_level():
    def sharing():
        tally = {"resets": 0, "steps": 0}
        return lambda: zoo.Levels(tally, fixed=True)

    agent = agent_for(sharing(), QUICK).learn(1)
    agent.save("agent.pt")
    resumed = VRCPI.load("agent.pt", env=sharing())
    assert_identical(*(each.learn(30).record()["learner"] for each in (agent, resumed)))


def test_an_evaluation_leaves_the_level_as_a_callback_set_it():
    env = zoo.Levels(fixed=True)
    agent = agent_for(env, QUICK).learn(1)
    assert env.tally == {"resets": agent.envs.episodes, "steps": 7}
    env.tally["steps"] = 1000
    evaluate(agent.policy, env, 3)
    agent.learn(1)
    assert env.tally == {"resets": agent.envs.episodes, "steps": 1007}


def test_certifying_and_distilling_leave_the_level_alone():
    env = zoo.Levels()
    policy, before = agent_for(env, QUICK).learn(1).policy, dict(env.tally)
    certify(policy, env, episodes=50)
    assert env.tally == before
    distil(policy, "tree", env, steps=1e2, depth=1)
    assert env.tally == before


def holding(state):
    class Holding(zoo.Counter):
        def state_dict(self):
            return {"state": state, "set by reset": self.t}

        def load_state_dict(self, loaded):
            self.loaded = loaded["state"]

    return Holding()


def test_usual_values_come_back_as_they_were():
    state = [
        *(np.int64(3), np.float32(0.5), np.arange(6).reshape(2, 3).T, np.zeros((0, 2)), {1, 2}),
        *(deque([True], 5), ("tensor", None), OrderedDict(a=torch.ones(2)), {(0, 1): 2**100}),
    ]
    agent_for(holding(state), QUICK).learn(1).save("agent.pt")
    VRCPI.load("agent.pt", env=(env := holding(None)))
    assert repr(env.loaded) == repr(state)


def test_what_cannot_be_kept_gets_one_line_before_the_run():
    env = holding(len)
    env.reset()
    with pytest.raises(UsageError, match=r"Holding\.state_dict\(\) holds a builtin_function"):
        agent_for(env)
    with closing(vector("async", zoo.Levels)) as env, pytest.raises(UsageError, match="subprocess"):
        agent_for(env)
