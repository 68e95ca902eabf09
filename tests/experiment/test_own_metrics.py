"""`is_success`, chosen `info` keys and a callback's numbers, from an episode to a comparison."""

import csv
import json
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import zoo
from tests.envs.held import HERE, vector
from tests.support import agent_for
from vrcpi_torch import UsageError
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.experiment.folder import read_metrics
from vrcpi_torch.experiment.run import train

QUICK = {"estimator.updates": 2, "oracle.updates": 2, "estimator.block": 10}


class Scored(zoo.Counter):
    """Episodes of 1 to 4 steps, of which only the longest tell of success. It reuses `info`."""

    def __init__(self):
        super().__init__()
        self.told = {}

    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.length = self.np_random.integers(1, 5)
        return start

    def info(self):
        self.told.clear()
        self.told.update(
            {"twice": np.float32(2 * self.t)}, **{"is_success": True} if self.t == 4 else {}
        )
        return self.told


gym.register("Scored-v0", Scored)


class Plain(Scored):
    def info(self):
        return dict(super().info())  # vector environments themselves need a new one


@pytest.mark.parametrize("way", ["local", *HERE])
def test_a_callback_sees_each_last_info(way):
    env = vector(way, Plain) if way in HERE else Scored
    episodes = []
    with closing(agent_for(env, QUICK | {"env.max_steps": 3})) as agent:
        agent.learn(100, lambda _, stats: episodes.extend(stats.episodes))
    assert {episode.truncated for episode in episodes} == {True, False}
    assert all(episode.info["twice"] == 2 * episode.length for episode in episodes)


def test_they_reach_the_logs_the_evaluation_and_a_comparison(vrcpi):
    lengths = []

    def record(agent, stats):
        lengths.append(np.array([episode.length for episode in stats.episodes]))
        stats.record("step", torch.tensor([stats.iteration]))
        stats.record("nothing", float("nan"))

    values = QUICK | {"evaluation.episodes": 12}
    agent = agent_for("Scored-v0", values, info_keys=["twice"])
    train(agent, record, quiet=True, steps=240, run_dir="run")
    rows = [row for row in read_metrics(Path("run")) if row["step"]]
    assert [row["success_rate"] for row in rows] == [(each == 4).mean() for each in lengths]
    assert [row["info_twice"] for row in rows] == [2 * each.mean() for each in lengths]
    assert [row["own_step"] for row in rows] == [1, 2, 3] and "own_nothing" not in rows[0]
    events = EventAccumulator("run").Reload()
    assert [event.value for event in events.Scalars("0-yours/own_step")] == [1, 2, 3]

    printed = vrcpi("evaluate", "checkpoint=run", "episodes=12", "output=result.json")
    result = json.loads(Path("result.json").read_text())["greedy"]
    rate = result["returns"].count(4) / 12
    assert 0 < rate == result["success_rate"] == rows[-1]["greedy_success_rate"]
    assert result["info_twice"] == pytest.approx(2 * result["mean"])
    assert f"success_rate {rate:.4g}" in printed

    assert "greedy_success_rate" in vrcpi("compare", "run", "format=svg")
    with Path("run/comparison/own_metrics.csv").open() as file:
        table = {row["metric"]: float(row["final IQM"]) for row in csv.DictReader(file)}
    assert (table["own_step"], table["greedy_success_rate"]) == (3, rate)


def test_a_missing_key_and_a_record_that_is_no_number_are_named():
    agent = agent_for(zoo.Counter, QUICK)
    with pytest.warns(UserWarning, match=r"info\['twice'\]"):
        assert evaluate(agent.policy, zoo.Counter, 1, info_keys="twice").greedy.metrics == {}
    with pytest.raises(UsageError, match=r"Cannot record \[1, 2\] as pair"):
        agent.learn(1, lambda _, stats: stats.record("pair", [1, 2]))
