"""What an environment gives either means what the clean form does, or gets one line."""

from contextlib import closing
from decimal import Decimal

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from tests import zoo
from tests.support import agent_for, assert_identical, environments
from vrcpi_torch import VRCPI, UsageError, load_policy
from vrcpi_torch.actions.table import Table
from vrcpi_torch.checkpoints.migrations import migrate_spaces
from vrcpi_torch.config import EnvConfig
from vrcpi_torch.envs.layout import leaves_of
from vrcpi_torch.envs.source import EnvSource
from vrcpi_torch.envs.spaces import Spaces
from vrcpi_torch.envs.vector import Environments
from vrcpi_torch.evaluation import evaluate

QUICK = {"algo.gamma": 0.0, "estimator.block": 8, "estimator.updates": 8, "oracle.updates": 8}
TINY = {"env.count": 2, "estimator.block": 6, "estimator.updates": 1, "oracle.updates": 1}


def played(make, rounds=12, **settings):
    """All that a learner would be given."""
    rng, seen = np.random.default_rng(0), []
    with closing(environments(make, 2, **settings)) as envs:
        for _ in range(rounds):
            envs.reset(np.flatnonzero(~envs.running))
            legal = envs.spaces.format.legal(envs.states)
            actions = (legal * (1 + rng.random(legal.shape))).argmax(1)
            seen += [envs.states.tolist(), *(a.tolist() for a in envs.step(np.arange(2), actions))]
    return seen


def box(dtype, shape=(1,)):
    return spaces.Box(0, 1, shape, dtype)


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (box(np.uint8), [0.1], "of 0.1 at step 0.*type uint8"),
        (box(np.uint8), [300], "of 300 at step 0.*type uint8"),
        (box(bool, (2,)), [1, 2], "of 2 in entry 1 at step 0.*type bool"),
        (spaces.Discrete(2), 0.5, "of 0.5 at step 0.*whole numbers 0 to 1"),
        (spaces.Discrete(2), 2**32, "of 4294967296 at step 0"),
        (box(np.float64), [1e39], r"of 1e\+39 at step 0.*finite"),
    ],
)
def test_values_that_a_space_cannot_hold_are_refused(space, value, message):
    with pytest.raises(UsageError, match=f"Bit gave an observation {message}"):
        VRCPI(lambda: zoo.Bit(space, [value, value])).learn(1)


HIDDEN_BITS = {
    "seconds": (box(np.int64), np.array([[1_700_000_000], [1_700_000_030]])),
    "nanoseconds": (box(np.int64), np.array([[17 * 10**17], [17 * 10**17 + 30]])),
    "wider than declared": (box(np.float32), np.array([[-1e12], [-1e12 + 1]])),
    "tiny difference": (box(np.float64), np.array([[1.0], [1 + 1e-9]])),
    "a million categories": (spaces.Discrete(10**6), [123_456, 123_457]),
    "beyond 32 bits": (spaces.Discrete(10**12, start=-5), [7, 7 + 2**32]),
}


@pytest.mark.parametrize(("space", "values"), HIDDEN_BITS.values(), ids=HIDDEN_BITS)
def test_a_bit_in_large_values_is_learnt_loaded_and_resumed(space, values, tmp_path):
    def make():
        return zoo.Bit(space, values)

    agent = agent_for(make, QUICK).learn(400)
    agent.save("agent.pt")
    policy = load_policy("agent.pt")
    assert policy.predict(values, deterministic=True)[0].tolist() == [0, 1]
    assert evaluate(policy, make, episodes=2, seed=1).greedy.mean == 10
    resumed = VRCPI.load("agent.pt", make)
    assert_identical(resumed.learn(1).record()["learner"], agent.learn(1).record()["learner"])
    assert (tmp_path / "agent.pt").stat().st_size < 40e6


@pytest.mark.parametrize("size", [4097, 5000, 10_000])
def test_digits_keep_all_categories_apart(size):
    envs = environments(lambda: zoo.Bit(spaces.Discrete(size, start=-3), [0, 1]), 1)
    format = envs.spaces.format
    codes = format.decode(envs.spaces.pack([np.arange(size) - 3])).codes
    assert len(codes.unique(dim=0)) == size
    assert codes.unique().tolist() == list(range(format.categories))
    assert format.categories <= 200


def replacing(position, change):
    return lambda result: (*result[:position], change(result[position]), *result[position + 1 :])


def each_leaf(change):
    def apply(value):
        if isinstance(value, dict):
            return {key: apply(part) for key, part in value.items()}
        return tuple(map(apply, value)) if isinstance(value, tuple) else change(np.asarray(value))

    return replacing(0, apply)


def each_mask(change):
    return replacing(4, lambda info: {key: change(mask) for key, mask in info.items()})


CLEAR = [
    list,
    each_leaf(lambda array: array.tolist()),
    each_leaf(lambda array: array.astype(object)),
    each_leaf(lambda array: array[None]),
    each_leaf(lambda array: array.squeeze()),
    each_leaf(lambda array: torch.tensor(array.astype(float), requires_grad=True)),
    replacing(0, lambda value: list(value) if isinstance(value, tuple) else value),
    *(
        replacing(1, form)
        for form in (lambda r: [r], np.array, Decimal, torch.DoubleTensor([0]).add)
    ),
    *(
        replacing(2, form)
        for form in (int, float, np.atleast_1d, torch.tensor, lambda f: f or None)
    ),
    replacing(3, np.int8),
    replacing(4, lambda info: info or None),
    *(each_mask(form) for form in (list, tuple, np.float32, np.atleast_2d, torch.tensor)),
]
UNCLEAR = [
    (lambda result: (*result[:3], result[4]), "4 values from step"),
    (lambda result: None, "one NoneType from step"),
    (replacing(0, lambda _: None), "an observation of None"),
    (each_leaf(lambda array: array.ravel()[1:]), "an observation.* of shape"),
    (each_leaf(lambda array: np.stack([array, array])), "an observation.* of shape"),
    (each_leaf(lambda array: array.astype(str)), "an observation.* of .*'"),
    (each_leaf(lambda array: array + np.nan), "an observation.* of nan"),
    (each_leaf(lambda array: array + 1j), "an observation.* of .*j"),
    (each_leaf(lambda array: [[1], [1, 2]]), r"an observation.* of \[\[1\], \[1, 2\]\]"),
    (replacing(1, lambda r: np.array([r, r])), r"a reward of shape \(2,\)"),
    (replacing(1, lambda _: None), "a reward of None"),
    (replacing(1, lambda _: "1"), "a reward of '1'"),
    (replacing(1, lambda _: -np.inf), "a reward of -inf"),
    (replacing(2, lambda _: 0.5), "a terminated flag of 0.5"),
    (replacing(2, lambda _: "False"), "a terminated flag of 'False'"),
    (replacing(3, lambda _: [False, True]), r"a truncated flag of shape \(2,\)"),
    (replacing(4, lambda _: 3), "an info of 3"),
]
UNCLEAR_MASKS = [
    (each_mask(lambda mask: mask[1:]), "an action mask with 2 entries"),
    (each_mask(lambda mask: mask * 0), "an action mask with no legal action"),
    (each_mask(lambda mask: np.arange(3)), "an action mask of 2"),
    (each_mask(lambda mask: None), "an action mask of None"),
    (replacing(4, lambda _: {}), r"no info\['action_mask'\]"),
]


def random_space(rng, depth=2):
    shape = tuple(rng.integers(1, 4, rng.integers(3)).tolist())
    kind = rng.integers(6 if depth else 4)
    if kind < 4:
        dtype = [np.float32, np.float64, np.uint8, np.int32, np.int64][rng.integers(5)]
        return [
            spaces.Box(0, 200, shape, dtype),
            spaces.Discrete(int(rng.choice([2, 7, 10**5])), start=int(rng.integers(-3, 3))),
            spaces.MultiDiscrete(rng.integers(1, 5, shape or 2)),
            spaces.MultiBinary(shape or 3),
        ][kind]
    parts = [random_space(rng, depth - 1) for _ in range(rng.integers(1, 4))]
    return spaces.Tuple(parts) if kind == 4 else spaces.Dict(dict(zip("abc", parts, strict=False)))


@pytest.mark.parametrize("seed", range(24))
def test_any_result_means_what_the_clean_one_does_or_gets_one_line(seed):
    rng = np.random.default_rng(seed)
    space, masked, at = random_space(rng), seed % 2, int(rng.choice([1, 2, 3, 4, 6, 9]))

    def task(change=tuple, at=None):
        return lambda: zoo.Changed(zoo.AnySpaces(space, spaces.Discrete(3), masked), change, at)

    clean, agent = played(task()), agent_for(task(), TINY).learn(1)
    for change in CLEAR[seed % 3 :: 3]:
        assert played(task(change, rng.choice([None, at]))) == clean
    for change, what in (UNCLEAR + UNCLEAR_MASKS * masked)[seed % 3 :: 3]:
        with pytest.raises(
            UsageError, match=f"^AnySpaces.* gave {what}.* at step {2 * at} "
        ) as error:
            played(task(change, at))
        assert "\n" not in str(error.value)

    change = CLEAR[rng.integers(len(CLEAR))]
    changed = agent_for(task(change), TINY).learn(1)
    assert_identical(changed.record()["learner"], agent.record()["learner"])
    observations, mask = [space.sample() for _ in range(3)], [1, 1, 0]
    expected = agent.policy.probabilities(observations, [mask] * 3)
    for change in CLEAR[1:7]:  # whatever trained is accepted
        forms = [change((observation,))[0] for observation in observations]
        assert agent.policy.probabilities(forms, [mask] * 3) == pytest.approx(expected, abs=1e-6)
        one = agent.policy.probabilities(forms[0], mask)
        assert one.ravel() == pytest.approx(expected[0], abs=1e-6)


def test_a_reset_without_info_is_named():
    class Old(zoo.Counter):
        def reset(self, **kwargs):
            return super().reset(**kwargs)[0]

    with pytest.raises(
        UsageError, match=r"Old gave one ndarray from reset .*\(observation, info\)"
    ):
        VRCPI(Old)


@pytest.mark.parametrize("backend", ["local", "subprocess"])
def test_the_culprit_is_found_among_the_copies(backend):
    class Unlucky(zoo.Counter):
        def reward(self, action):
            return [1, 2] if self.np_random_seed == culprit and self.t == 1 else 1

    culprit = int(np.random.default_rng(0).integers(2**31)) + 3
    workers = None if backend == "local" else 2
    with closing(environments(Unlucky, 4, backend=backend, workers=workers)) as envs:
        envs.reset(slots := np.arange(4))
        envs.step(slots, slots % 2)
        with pytest.raises(
            UsageError, match=rf"step 8 \(step 2 of the episode with seed {culprit}"
        ):
            envs.step(slots, slots % 2)


@pytest.mark.parametrize("place", ["observation", "nested", "info", "attribute", "property"])
def test_masks_are_found_in_the_usual_places(place):
    policy = agent_for(lambda: zoo.MaskedIn(place), TINY).learn(50).policy  # illegal steps raise
    env = zoo.MaskedIn(place)
    observation, _ = env.reset(seed=0)
    mask = None if place in ("observation", "nested") else env.mask()
    assert np.array_equal(policy.probabilities(observation, mask) > 0, env.mask())


def test_a_mask_that_only_steps_give_is_not_ignored():
    def make():
        return zoo.Changed(zoo.Counter(), replacing(4, lambda _: {"action_mask": [1, 0]}))

    with pytest.raises(UsageError, match="must also come with every reset"):
        played(make)
    assert played(make, masks=False) == played(zoo.Counter)


def test_a_stored_run_keeps_its_layout_and_goes_on_without_masks():
    space = spaces.Dict(action_mask=spaces.MultiBinary(2), k=spaces.Discrete(5000), t=box(np.int64))
    values = [{"action_mask": [1, 0], "k": 4999, "t": [10**9 + bit]} for bit in (0, 1)]
    stored = Spaces(leaves_of(space), Table.numbered(2), False).state_dict()
    record = {"spaces": {key: stored[key] for key in ("leaves", "masked")}}
    record["spaces"] |= {
        "actions": stored["actions"]["table"],
        "factors": stored["actions"]["factors"],
    }
    migrate_spaces(record["spaces"])
    source = EnvSource(EnvConfig(), lambda: zoo.Bit(space, values))
    envs = Environments(source, 1, np.random.default_rng(0), Spaces.restored(record["spaces"]))
    envs.reset(np.arange(1))
    reals, codes, masks = envs.spaces.format.decode(envs.states)
    assert (reals.tolist(), codes.tolist(), masks) == ([[1, 0, 1e9]], [[4999]], None)


@pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])
def test_running_statistics_are_refused_but_a_stored_run_opens(wrapper):
    def make(frozen=False):
        env = wrapper(gym.make("CartPole-v1"))
        env.update_running_mean = not frozen
        return gym.wrappers.RecordEpisodeStatistics(env)

    with pytest.raises(UsageError, match=f"{wrapper.__name__} rescales by .*Leave it out"):
        VRCPI(make)
    VRCPI(lambda: make(frozen=True)).save("agent.pt")
    with pytest.warns(UserWarning, match="running statistics"):
        VRCPI.load("agent.pt", make)


def test_a_part_that_cannot_be_read_is_left_out_and_named():
    with pytest.warns(UserWarning, match=r"does not see observation\['mission'\]"):
        agent = agent_for("MiniGrid-Empty-5x5-v0", TINY).learn(1)
    observation, _ = gym.make("MiniGrid-Empty-5x5-v0").reset(seed=0)
    assert agent.policy.probabilities(observation).shape == (7,)


@pytest.mark.parametrize(
    ("env", "settings", "task"),
    [
        ("cartpole", {}, "CartPole-v1"),
        (lambda: gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1")), {}, "CartPole-v1"),
        (lambda: gym.make("FrozenLake-v1", map_name="8x8"), {}, "FrozenLake-v1(map_name='8x8')"),
        (zoo.Counter, {}, "Counter"),
        (
            lambda: zoo.Counter(3),
            {"wrappers": ["FlattenObservation"]},
            "Counter(length=3) with FlattenObservation",
        ),
    ],
)
def test_a_task_is_named_by_what_it_is(env, settings, task):
    assert environments(env, 1, **settings).task == task
