"""A curriculum: the goal moves further away whenever the agent mostly reaches it.

The level lives in the environment, and `state_dict` makes it part of a checkpoint. To show that,
the run stops halfway and goes on from its folder with new environments.
"""

from collections import deque

import gymnasium as gym
import numpy as np

from vrcpi_torch import VRCPI
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.experiment.run import train

MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
TOP = 10  # at this level, a random walk hardly ever arrives in time


class FarGoal(gym.Env):
    """Walk to a goal that is `level` steps away on a grid. Only arriving pays."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(len(MOVES))

    def __init__(self, level=1):
        self.level, self.recent = level, deque(maxlen=8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        across = self.np_random.integers(self.level + 1)
        self.goal = np.array([across, self.level - across]) * self.np_random.choice([-1, 1], 2)
        self.time_left = self.level + 2
        return self.goal, {}

    def step(self, action):
        self.goal, self.time_left = self.goal - MOVES[action], self.time_left - 1
        arrived, info = not self.goal.any(), {}
        if arrived or not self.time_left:
            info = {"is_success": arrived, "level": self.level}
            self.recent.append(arrived)
            if sum(self.recent) >= 6 and self.level < TOP:
                self.level += 1
                self.recent.clear()
        return self.goal, float(arrived), arrived, not self.time_left, info

    def state_dict(self):
        return {"level": self.level, "recent": self.recent}

    def load_state_dict(self, state):
        self.level, self.recent = state["level"], state["recent"]


def main(steps=6000):
    folder = train(VRCPI(FarGoal, gamma=0.9, info_keys=["level"]), steps=steps // 2).folder
    agent = VRCPI.load(folder, env=FarGoal)
    train(agent, steps=steps)

    # The run's own evaluations make new environments, so they stay at level 1.
    result = evaluate(agent.policy, FarGoal(TOP))
    print(f"{result}\nTo see info_level and success_rate: tensorboard --logdir {folder}")
    return result.greedy.metrics["success_rate"]


if __name__ == "__main__":
    main()
