"""The environments of the breadth benchmark, by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from benchmarks import own_tasks
from vrcpi_torch.arrays import Array
from vrcpi_torch.envs.names import registered_id

Env = gymnasium.Env[Any, Any]


class Bsuite(gymnasium.Env[Array, Any]):
    """One of bsuite's environments, made anew for each episode from that episode's seed."""

    def __init__(self, build: Callable[[int], Any]) -> None:
        self._build, self._inner = build, build(0)
        self.observation_space = spaces.Box(-np.inf, np.inf, self._inner.observation_spec().shape)
        self.action_space = spaces.Discrete(self._inner.action_spec().num_values)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._inner = self._build(int(self.np_random.integers(2**31)))
        return self._inner.reset().observation, {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        step = self._inner.step(action)
        info = self._without_noise(self._inner.bsuite_info()) if step.last() else {}
        return step.observation, float(step.reward), step.last(), False, info

    @staticmethod
    def _without_noise(accounts: dict[str, float]) -> dict[str, float]:
        """Where rewards have noise added, bsuite's own accounts give the episode's `score`."""
        if "total_regret" in accounts:
            return {"score": 1 - accounts["total_regret"]}
        return {"score": accounts["denoised_return"]} if "denoised_return" in accounts else {}


def _bsuite(name: str, layout: int) -> Env:
    from bsuite.environments.deep_sea import DeepSea
    from bsuite.environments.discounting_chain import DiscountingChain
    from bsuite.environments.umbrella_chain import UmbrellaChain
    from bsuite.experiments.cartpole_swingup.cartpole_swingup import CartpoleSwingup

    builders: dict[str, Callable[[int], Any]] = {
        "deep_sea 30": lambda seed: DeepSea(30, seed=seed, mapping_seed=layout),
        "deep_sea_stochastic 20": lambda seed: DeepSea(20, False, seed=seed, mapping_seed=layout),
        "cartpole_swingup": lambda seed: CartpoleSwingup(0.5, x_reward_threshold=0.5, seed=seed),
        "umbrella": lambda seed: UmbrellaChain(20, 20, seed),
        "discounting_chain": lambda seed: DiscountingChain(mapping_seed=4),  # the latest is best
    }
    return Bsuite(builders[name])


def _without_velocities() -> Env:
    """As RL Baselines3 Zoo hides them."""
    env = gymnasium.make("CartPole-v1")
    return wrappers.TransformObservation(env, lambda x: x * np.array([1, 0, 1, 0], "f4"), None)


def _stacked() -> Env:
    return wrappers.FrameStackObservation(make("popgym-RepeatPreviousEasy-v0"), 4)


def make(name: str, layout: int = 0) -> Env:
    """`layout` chooses which actions are the right ones, in DeepSea and in the lock."""
    special: dict[str, Callable[[], Env]] = {
        **own_tasks.TASKS,
        "CartPoleNoVel": _without_velocities,
        "stacked RepeatPrevious": _stacked,
        "lock": partial(gymnasium.make, "vrcpi/CombinationLock-v0", seed=layout),
    }
    if name in special:
        return special[name]()
    if name.startswith("bsuite "):
        return _bsuite(name.removeprefix("bsuite "), layout)
    env = gymnasium.make(registered_id(name))
    if name.startswith("MiniGrid"):  # the peers cannot read its mission text
        return wrappers.FilterObservation(env, ["image", "direction"])
    return env
