"""Environments as people hold them: one object, or a vector environment of any kind."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from tests import zoo
from tests.envs.held import ELSEWHERE, HERE, cart_poles, vector
from tests.support import PARTS, agent_for, assert_identical, assert_unbiased, environments
from vrcpi_torch import VRCPI, UsageError, make_agent
from vrcpi_torch.envs.collector import Collector, Steps, plain_actor
from vrcpi_torch.estimators.samplers import q_sampler
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.experiment.run import train

pytestmark = pytest.mark.filterwarnings("error:.*Fresh episodes")
QUICK = {"estimator.updates": 2, "oracle.updates": 2, "estimator.block": 24}
KINDS = [*HERE, "native"]


class Uneven(zoo.Counter):
    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.length = self.np_random.choice([1, 12])
        return start


def at_random(envs):
    rng, format = np.random.default_rng(0), envs.spaces.format
    return plain_actor(lambda x: (format.legal(x) * rng.random((len(x), format.actions))).argmax(1))


@pytest.mark.parametrize("kind", [*KINDS, *ELSEWHERE])
@pytest.mark.parametrize(("limit", "ours"), [(15, None), (500, 15)], ids=["its limit", "ours"])
def test_every_stored_step_is_a_true_transition(kind, limit, ours):
    """A cart moves by its old velocity, which no step from a last state to a first would."""
    env = cart_poles(kind, limit=limit)
    envs = environments(env, 8, max_steps=ours)
    steps = Steps.joined(Collector(envs, at_random(envs)).block(160))
    env.close()
    before, after = steps.states.view(np.float32), steps.successors.view(np.float32)
    assert envs.task == "CartPole-v1" or kind in ("tensors", "native")
    assert 480 <= len(before) == envs.steps < 483
    assert after[:, 0] == pytest.approx(before[:, 0] + 0.02 * before[:, 1], abs=1e-6)
    assert np.array_equal(after[:, 1] > before[:, 1], steps.actions == 1)
    assert np.array_equal(steps.terminated, np.abs(after[:, 2]) > np.radians(12))
    assert np.array_equal(steps.truncated, (steps.times == 14) & ~steps.terminated)
    assert (steps.rewards == 1).all() and steps.terminated.any() and steps.truncated.any()
    assert np.abs(before[steps.times == 0]).max() <= 0.05
    for own in (steps.slots == slot for slot in range(3)):
        goes_on = ~(steps.terminated | steps.truncated)[own][:-1]
        assert np.array_equal(steps.times[own][1:] > 0, goes_on)
        assert np.array_equal(before[own][1:][goes_on], after[own][:-1][goes_on])


@pytest.mark.parametrize("kind", ["next_step", "sb3"])
def test_short_episodes_get_no_favour(kind):
    envs = environments(vector(kind, Uneven, 4), 4)
    collector = Collector(envs, at_random(envs))
    lengths = [episode.length for _ in range(50) for episode in collector.play(6)]
    assert len(lengths) == 300 and np.mean(lengths) == pytest.approx(6.5, abs=1)


@pytest.mark.parametrize(
    ("kind", "place"),
    [
        *((kind, "info") for kind in (*HERE, "sb3 processes")),
        *((kind, "method") for kind in ("next_step", "same_step", "sb3", *ELSEWHERE)),
        *(("sb3", "observation"), ("tensors", "observation"), ("sb3", "attribute")),
    ],
)
def test_masks_hold_in_wanted_and_in_idle_steps(kind, place):
    class Ragged(zoo.MaskedIn):
        def reset(self, *, seed=None, options=None):
            start = super().reset(seed=seed)
            self.length, self.truncate = (
                self.np_random.integers(2, 9),
                self.np_random.random() < 0.5,
            )
            return start

        def info(self):
            return {"action_mask": self.mask()} if place == "info" else {}

    if place == "method":
        Ragged.action_masks = Ragged.mask
    env = vector(kind, lambda: Ragged(place))
    envs = environments(env, 3, max_steps=7)
    steps = Steps.joined(Collector(envs, at_random(envs)).episodes(20))
    env.close()
    legal, known = envs.spaces.format.legal, ~steps.terminated
    assert np.array_equal(legal(steps.states), np.arange(4) != steps.times[:, None] % 4)
    if place in ("method", "attribute") and kind not in ("next_step", "async"):
        known &= ~steps.truncated
    assert np.array_equal(legal(steps.successors)[known].argmin(1), (steps.times[known] + 1) % 4)


@pytest.mark.parametrize("kind", [*KINDS, "async", "instance"])
def test_evaluation_play_and_a_resume_change_no_weight(kind):
    def make():
        return gym.make("CartPole-v1") if kind == "instance" else cart_poles(kind)

    envs = [make(), make(), make()]
    plain, agent = (agent_for(env, QUICK) for env in envs[:2])
    agent.learn(1)
    assert evaluate(agent.policy, envs[1], 4) == evaluate(agent.policy, envs[1], 4)
    agent.learn(1)
    if kind != "tensors":  # nothing shows that it has been reset
        envs[1].reset()
    agent.learn(1).save("agent.pt")
    agent.close()
    resumed = VRCPI.load("agent.pt", env=envs[2])
    for _ in range(3):
        plain.learn(1)
    expected = plain.learn(300).record()["learner"]
    for each in (agent, resumed):
        assert_identical(each.learn(300).record()["learner"], expected)
    for env in envs:
        env.close()


def test_play_with_an_object_that_draws_no_random_numbers_is_noticed():
    env = zoo.Counter(length=1000)
    agent = agent_for(env, QUICK).learn(1)
    env.reset()
    assert agent.learn(1).envs.states.view(np.float32).item() == 48


def test_the_stretch_that_a_resume_replays_stays_short():
    envs = environments(cart_poles("native", 16), 16)
    collector, ticks = Collector(envs, at_random(envs)), []
    for _ in collector.block(600):
        ticks.append(len(envs.backend.carried()[0]["checks"]))
    assert max(ticks) <= 10 * 15 and len(ticks) < 1.2 * 600


def test_a_vector_environment_that_ignores_its_seed_starts_afresh_and_says_so():
    agent_for(vector("sb3", zoo.Device), QUICK | {"estimator.block": 3}).learn(1).save("agent.pt")
    with pytest.warns(UserWarning, match="Fresh episodes"):
        agent = VRCPI.load("agent.pt", env=vector("sb3", zoo.Device))
    assert agent.learn(1).envs.lengths.tolist() == [3, 3, 3]


def test_whole_episodes_teach_on_a_vector_environment():
    values = PARTS["trajectory"] | {"oracle.name": "tabular"}
    agent = agent_for(vector("next_step", zoo.Echo, 8), values).learn(700)
    assert evaluate(agent.policy, vector("sb3", zoo.Echo), 5).greedy.returns == [5] * 5


def test_the_q_sampler_stays_unbiased_though_it_abandons_episodes():
    """Its two geometric waits add up to k with chance (k + 1)(1 − γ)²γ^k, and every step pays 1."""
    agent = agent_for(vector("same_step", Uneven, 16), PARTS["paper"])
    values = q_sampler(agent.envs, agent.policy.mixture, 0.8, 800, np.random.default_rng(0)).values
    paid = np.mean([sum((k + 1) * 0.2**2 * 0.8**k for k in range(n)) for n in (1, 12)])
    assert_unbiased(values, 2 / 0.2 * paid, 0.05)


@pytest.mark.parametrize("kind", ["same_step", "sb3", "tensors"])
def test_nested_observations_and_actions_pass(kind):
    observations = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(3))
    actions = spaces.Dict(move=spaces.Box(1, 2, (2,)), tool=spaces.Discrete(3, start=1))
    agent = agent_for(vector(kind, lambda: zoo.AnySpaces(observations, actions)), QUICK).learn(1)
    result = evaluate(agent.policy, vector(kind, lambda: zoo.AnySpaces(observations, actions)), 2)
    singly = evaluate(agent.policy, lambda: zoo.AnySpaces(observations, actions), 2)
    assert result.stochastic.returns == pytest.approx(singly.stochastic.returns)


def test_an_object_sets_the_count_and_stays_open():
    env = zoo.Counter()
    env.close = pytest.fail
    with closing(make_agent("steps=512", "evaluation.episodes=1", env=env)) as agent:
        assert (agent.config.env.count, agent.config.estimator.block) == (1, 256)
        assert train(agent, quiet=True).evaluation.score == 5
    config = make_agent("preset=fast", env=cart_poles("native", 64)).config
    assert (config.env.count, config.estimator.block) == (64, 64)


def test_a_function_gives_evaluation_a_vector_environment_of_its_own():
    made = []
    agent = agent_for(
        lambda: made.append(cart_poles("next_step")) or made[-1], QUICK | {"steps": 200}
    )
    train(agent, quiet=True)
    assert [env.closed for env in made] == [False, True]


def spoilt(change, mode="next_step"):
    env = vector(mode, zoo.Counter)
    step = env.step
    env.step = lambda actions: change(*step(actions))
    return env


def declaring(mode, env):
    env.metadata = {"autoreset_mode": mode}
    return env


def ignoring_the_mask():
    env = vector("disabled", zoo.ShortOrLong, 8)
    reset = env.reset
    env.reset = lambda seed=None, options=None: reset(seed=seed)
    return env


@pytest.mark.parametrize(
    ("make", "values", "message"),
    [
        (
            lambda: spoilt(lambda o, r, *rest: (o, r * [1, np.nan, 1], *rest)),
            {},
            r"Counter gave a reward of nan at step 3 \(environment 1, step 1 after reset\(seed=",
        ),
        (lambda: spoilt(lambda o, *rest: (o[:2], *rest)), {}, "first axis must be that of the 3"),
        (lambda: spoilt(lambda *result: result[:4]), {}, "4 values from step"),
        (lambda: spoilt(lambda *result: (*result[:4], {}), "same_step"), {}, "no info.'final_obs"),
        (lambda: declaring("NextStep", cart_poles("tensors")), {}, "final_obs.*is NextStep"),
        (lambda: declaring(None, cart_poles("tensors")), {}, "does not say when it resets"),
        (
            lambda: spoilt(lambda o, r, t, *rest: (o, r, [False, False, True], *rest)),
            {},
            "end twice",
        ),
        (ignoring_the_mask, {}, "reset_mask"),
        (lambda: VecNormalize(cart_poles("sb3")), {}, "VecNormalize rescales"),
        (lambda: gym.wrappers.vector.NormalizeReward(cart_poles("native")), {}, "rescales"),
        (
            lambda: vector("async", lambda: gym.wrappers.NormalizeReward(zoo.Counter())),
            {},
            "rescales",
        ),
        (lambda: cart_poles("native"), {"env.wrappers": ["FlattenObservation"]}, "env.wrappers"),
        (lambda: cart_poles("native"), {"env.max_steps": 16}, "cannot raise"),
        (lambda: type("Sim", (), {"num_envs": 2})(), {}, "no single_observation_space"),
        (lambda: [zoo.Counter()], {}, "A list is no environment"),
    ],
)
def test_what_cannot_work_gets_one_line(make, values, message):
    with pytest.raises(UsageError, match=message):
        agent_for(make(), QUICK | values).learn(1)


def test_another_count_is_refused():
    with pytest.raises(UsageError, match="num_envs is 4, but what you gave is 1"):
        VRCPI(zoo.Counter(), num_envs=4)
    agent_for(zoo.Counter).save("agent.pt")
    with pytest.raises(UsageError, match="has 8 environments side by side, and this is 3"):
        VRCPI.load("agent.pt", env=vector("sb3", zoo.Counter))


def test_an_envpool_object_is_a_vector_environment_too():
    import envpool  # it is slow to import

    envs = environments(envpool.make_gymnasium("CartPole-v1", num_envs=3), 3)
    steps = Steps.joined(Collector(envs, at_random(envs)).block(100))
    before, after = steps.states.view(np.float32), steps.successors.view(np.float32)
    assert after[:, 0] == pytest.approx(before[:, 0] + 0.02 * before[:, 1], abs=1e-6)
    assert steps.terminated.any()
