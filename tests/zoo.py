"""Small environments, each with one quirk. Importing this module registers them."""

import os
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes its step count and earns 1 a step. Subclasses change one thing."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, truncate=False):
        self.length, self.truncate = length, truncate

    def observe(self):
        return np.array([self.t], np.float32)

    def reward(self, action):
        return 1.0

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = self.reward(action)
        self.t += 1
        over = self.t >= self.length
        return (
            self.observe(),
            reward,
            over and not self.truncate,
            over and self.truncate,
            self.info(),
        )


class OneState(Counter):
    def observe(self):
        return np.zeros(1, np.float32)


class ShortOrLong(Counter):
    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.length = self.np_random.choice([1, 100])
        return start


class Echo(Counter):
    """Pays for repeating the observation. Both spaces start at −1."""

    observation_space = action_space = spaces.Discrete(3, start=-1)

    def __init__(self, length=5, scale=1.0):
        super().__init__(length)
        self.scale = scale

    def observe(self):
        self.shown = int(self.np_random.integers(-1, 2))
        return self.shown

    def reward(self, action):
        return self.scale * (action == self.shown)


class Masked(Counter):
    """Three of its 1000 actions are legal, and the highest pays. A last state has none."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(1000)

    def __init__(self, empty_at=3):
        super().__init__(length=3)
        self.empty_at = empty_at

    def observe(self):
        return self.t

    def mask(self):
        mask = np.zeros(1000, np.int8)
        mask[[self.t, 500 + self.t, 990 + self.t]] = self.t != self.empty_at
        return mask

    def info(self):
        return {"action_mask": self.mask()}

    def reward(self, action):
        assert self.mask()[action], f"illegal action {action}"
        return float(action >= 990)


class MaskedByMethod(Masked):
    def action_masks(self):
        return self.mask().astype(bool)

    def info(self):
        return {}


class AnySpaces(Counter):
    def __init__(self, observations, actions, masked=False):
        super().__init__()
        self.observation_space, self.action_space, self.masked = observations, actions, masked

    def info(self):
        return {"action_mask": np.arange(self.action_space.n) != self.t % 2} if self.masked else {}

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(100)))
        return self.observation_space.sample()

    def reward(self, action):
        return self.np_random.random()


class Bit(Counter):
    """Ten steps, each of which pays for repeating a bit that is shown as one of two `values`."""

    def __init__(self, space, values):
        super().__init__(length=10)
        self.observation_space, self.values = space, values

    def observe(self):
        self.bit = int(self.np_random.integers(2))
        return self.values[self.bit]

    def reward(self, action):
        return float(action == self.bit)


class MaskedIn(Counter):
    """One of its four actions is illegal, and its mask is in the given `place`."""

    action_space = spaces.Discrete(4)

    def __init__(self, place):
        super().__init__()
        self.place = place
        parts = spaces.Dict(action_mask=spaces.Box(0, 1, (4,)), t=Counter.observation_space)
        own = {"observation": parts, "nested": spaces.Dict(player=parts)}
        self.observation_space = own.get(place, Counter.observation_space)

    def mask(self):
        return np.arange(4) != self.t % 4

    def observe(self):
        parts = {"action_mask": self.mask().astype(np.float32), "t": super().observe()}
        self.action_mask = self.mask() if self.place in ("attribute", "observation") else None
        if self.place == "property":
            self.action_masks = self.mask().tolist()
        return {"observation": parts, "nested": {"player": parts}}.get(self.place, parts["t"])

    def info(self):
        return {"action_masks": self.mask()} if self.place == "info" else {}

    def reward(self, action):
        assert self.mask()[action], f"illegal action {action}"
        return float(action)


class Changed(gym.Wrapper):
    """Passes the result of its step number `at`, or of every step, through `change`."""

    def __init__(self, env, change, at=None):
        super().__init__(env)
        self.change, self.at, self.total = change, at, 0

    def step(self, action):
        result = super().step(action)
        self.total += 1
        return self.change(result) if self.at in (None, self.total) else result


class Faulty(Counter):
    """Goes wrong at its own step number `at`."""

    def __init__(self, fault, at=20):
        super().__init__()
        self.fault, self.at, self.total = fault, at, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.total += 1
        print("environments print things" * (self.fault == "raise"), end="")
        if self.total == self.at:
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator's own fault")
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            reward = np.nan if self.fault == "reward" else reward
            observation = observation + (np.inf if self.fault == "observation" else 0)
        return observation, reward, *rest


class Device(Counter):
    """Cannot be restored: its readings do not come from its generator."""

    def observe(self):
        return np.random.default_rng().random(1, np.float32) * self.t


class Levels(Counter):
    """Shows a level, which every reset and step raises. Its third step fails if a file says so."""

    def __init__(self, tally=None, fixed=False):
        super().__init__()
        self.tally = tally or {"resets": 0, "steps": 0}
        self.fixed = fixed  # within an episode

    def reset(self, *, seed=None, options=None):
        self.tally["resets"] += 1
        self.first_level = sum(self.tally.values())
        start = super().reset(seed=seed)
        self.length = self.np_random.integers(3, 7)
        return start

    def observe(self):
        return np.array([self.first_level if self.fixed else sum(self.tally.values())], np.float32)

    def reward(self, action):
        self.tally["steps"] += 1
        if self.t == 2 and Path("fault").exists():
            Path("fault").unlink()
            raise ZeroDivisionError
        return 1.0

    def state_dict(self):
        return self.tally

    def load_state_dict(self, state):
        self.tally.update(state)


for kind in (Counter, OneState, Echo, Masked, Faulty, Device):
    gym.register(f"{kind.__name__}-v0", kind)
