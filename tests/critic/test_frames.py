from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

from tests import zoo
from tests.support import assert_identical, environments
from vrcpi_torch.critic.replay import Replay
from vrcpi_torch.envs.collector import Collector, Steps, plain_actor


def noise(space, length):
    env = zoo.AnySpaces(space, spaces.Discrete(2))
    env.length = length
    return env


def stacked(length):
    return FrameStackObservation(noise(spaces.Box(0, 255, (8, 8), np.uint8), length), 4)


def colours(length):
    """Planes that are no frames, between other parts."""
    parts = spaces.Discrete(5), spaces.Box(0, 1, (3, 8, 8)), spaces.Box(0, 1, (2,))
    return noise(spaces.Tuple(parts), length)


def blocks(envs, lengths):
    collector = Collector(envs, plain_actor(lambda states: np.zeros(len(states), np.int64)))
    return [Steps.joined(collector.block(length)) for length in lengths]


def without_frames(format):
    format = format.read_by(None)
    format.stack = None
    return format


@pytest.mark.parametrize("length", [1, 9])
@pytest.mark.parametrize("make", [stacked, colours])
def test_states_come_back_whole_also_from_a_checkpoint_of_whole_stacks(make, length):
    envs = environments(partial(make, length), 2)
    format = envs.spaces.format
    replay, plain = Replay(8, 2, format), Replay(8, 2, without_frames(format))
    for steps in blocks(envs, (1, 5, 2, 30, 3, 7, 7)):
        resumed, migrated = Replay(8, 2, format), Replay(8, 2, format)
        resumed.load_state_dict(replay.state_dict())
        migrated.load_state_dict(plain.state_dict())
        for each in (replay, plain, resumed, migrated):
            each.add(steps)
        places = torch.arange(len(plain.state_dict()["_table"]["states"]))
        for each in (replay, resumed, migrated):
            assert torch.equal(each.states(places), plain.states(places))
        assert_identical(resumed.state_dict(), replay.state_dict())


def test_a_checkpoint_holds_each_frame_once():
    envs = environments(partial(stacked, 50), 2)
    replay = Replay(1000, 2, envs.spaces.format)
    for steps in blocks(envs, (30, 70)):
        replay.add(steps)
    state, episodes = replay.state_dict(), 4
    assert state["frames"]["frames"].shape == (episodes * (50 + 4), 8 * 8)
    assert state["_table"]["states"].numel() == 0
