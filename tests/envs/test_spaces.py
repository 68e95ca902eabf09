import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from benchmarks import own_tasks
from tests import zoo
from tests.support import agent_for, environments, finite_environments, reference
from vrcpi_torch import VRCPI, UsageError
from vrcpi_torch.actions.catalogue import kind_of
from vrcpi_torch.envs.collector import Collector, plain_actor
from vrcpi_torch.envs.finite import FiniteEnv


def test_products_and_grids():
    assert kind_of(spaces.MultiDiscrete([2, 2], start=[-1, 5]), 5).table.tolist() == [
        [-1, 5],
        [-1, 6],
        [0, 5],
        [0, 6],
    ]
    assert kind_of(spaces.Box(-2, 2, (1,)), 5).table.ravel().tolist() == [-2, -1, 0, 1, 2]


def test_masks_for_each_axis_become_one_for_the_product():
    actions = kind_of(spaces.MultiDiscrete([2, 3]), 5)
    [joint] = actions.masks(np.array([[0, 1, 1, 0, 1]], bool))
    assert actions.table[joint].tolist() == [[1, 0], [1, 2]]


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Discrete(2), spaces.Box(0, 10**12, (3,), np.int64), "3,000,000,000,003 choices"),
        (spaces.Discrete(2), spaces.Dict(a=spaces.Text(3)), r"\['a'\] is a Text"),
        (spaces.Discrete(2), spaces.Box(-np.inf, 1, (1,)), "bounded Box"),
        (spaces.MultiBinary(10**9), spaces.Discrete(2), "1,000,000,000 entries"),
        (spaces.Text(3), spaces.Discrete(2), "Text are not supported"),
    ],
)
def test_unsupported_spaces_are_refused(observations, actions, message):
    with pytest.raises(UsageError, match=message):
        VRCPI(lambda: zoo.AnySpaces(observations, actions))


def test_images_and_one_hots_are_stored_compactly():
    space = spaces.Dict(
        image=spaces.Box(0, 255, (84, 84), np.uint8),
        id=spaces.Discrete(10**6),
        x=spaces.Box(0, 1, (2,)),
    )
    envs = environments(lambda: zoo.AnySpaces(space, spaces.Discrete(2)), 1)
    assert envs.spaces.format.row_bytes == 84 * 84 + 4 + 8


def test_keyword_arguments_and_wrappers():
    wrappers = ["FlattenObservation", {"name": "FrameStackObservation", "stack_size": 3}]
    agent = agent_for("FrozenLake-v1", {"env.kwargs.map_name": "8x8", "env.wrappers": wrappers})
    assert agent.learn(1).policy.probabilities(np.zeros((3, 64))).shape == (4,)


def test_a_wrappers_shape_may_be_a_list_and_its_refusal_is_one_line():
    def shape_of(shape):
        wrappers = [{"name": "ReshapeObservation", "shape": shape}]
        return environments("CartPole-v1", 1, wrappers=wrappers).spaces.format.leaves[0].shape

    assert shape_of([2, 2]) == (2, 2)
    with pytest.raises(UsageError, match="ReshapeObservation does not fit"):
        shape_of([3, 2])


@pytest.mark.parametrize("name", ["Garnet", "CombinationLock", "AliasedCorridor"])
def test_shipped_environments_pass_gymnasiums_check(name):
    check_env(gym.make(f"vrcpi/{name}-v0").unwrapped)


@pytest.mark.parametrize("batched", [True, False])
def test_a_finite_environment_follows_its_mdp(batched):
    mdp, _ = reference("terminating")
    envs = (
        finite_environments(mdp, 5000)
        if batched
        else environments(lambda: gym.Wrapper(FiniteEnv(mdp)), 50)
    )
    first_action = plain_actor(lambda states: np.zeros(len(states), int))
    returns = [episode.total_reward for episode in Collector(envs, first_action).play(5000)]
    exact = mdp.episode_return(np.eye(3)[[0] * 4], 200)
    assert np.mean(returns) == pytest.approx(exact, abs=4 * np.std(returns) / np.sqrt(5000))


@pytest.mark.parametrize("task", own_tasks.TASKS.values())
def test_the_benchmarks_environments_pass_gymnasiums_check(task):
    check_env(task(), skip_render_check=True)
