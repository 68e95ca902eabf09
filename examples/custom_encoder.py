"""An encoder of your own, for an observation that is a set of things in no particular order."""

import gymnasium
import numpy as np
from gymnasium import spaces
from torch import nn

from vrcpi_torch import VRCPI, load_policy
from vrcpi_torch.evaluation import evaluate

MOVES = 0.2 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


class Foraging(gymnasium.Env):
    """Eight mushrooms lie around the forager. Each is a row: where it is, and what it pays."""

    observation_space = spaces.Box(-1, 1, (8, 3))
    action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places, self.steps = self.np_random.uniform(-1, 1, (8, 2)), 0
        self.worth = np.tile([1.0, -1.0], 4)  # half of them are poisonous
        return self.observe(), {}

    def step(self, action):
        self.places = (self.places - MOVES[action] + 1) % 2 - 1  # the world wraps around
        eaten = np.linalg.norm(self.places, axis=1) < 0.3
        self.places[eaten] = self.np_random.uniform(-1, 1, (eaten.sum(), 2))
        self.steps += 1
        return self.observe(), self.worth[eaten].sum(), False, self.steps == 50, {}

    def observe(self):
        rows = np.column_stack([self.places, self.worth])
        return self.np_random.permutation(rows).astype(np.float32)


class SetEncoder(nn.Module):
    """It reads every row with the same layers, and so learns about all of them at once."""

    def __init__(self, observation_space):
        super().__init__()
        columns = observation_space.shape[1]
        self.each = nn.Sequential(nn.Linear(columns, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU())

    def forward(self, observations):
        return self.each(4 * observations).sum(1)  # (N, rows, columns) to (N, 32)


def main(steps=60_000):
    agent = VRCPI(Foraging, encoder=SetEncoder, gamma=0.8).learn(steps)
    agent.policy.save("forager.pt")

    # A checkpoint holds weights but no code, so the class is passed again.
    policy = load_policy("forager.pt", encoder=SetEncoder)
    scores = evaluate(policy, Foraging, episodes=20)
    print(scores)
    return scores.score


if __name__ == "__main__":
    main()
