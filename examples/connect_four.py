"""Connect Four by self-play with action masks, on a batched simulator in torch.

The opponent is part of the environment. In training it is the agent's own policy as it stands. The
judge is a rule that the agent never meets: it wins if it can, else blocks, else plays at random.
"""

import torch
import torch.nn.functional as F
from gymnasium import spaces

from vrcpi_torch import make_agent
from vrcpi_torch.evaluation import evaluate

ROWS, COLUMNS = 6, 7  # cell 7r + c is in row r from the bottom
FOURS = [
    [(row + i * up) * COLUMNS + column + i * right for i in range(4)]
    for up, right in ((0, 1), (1, 0), (1, 1), (1, -1))
    for row in range(ROWS - 3 * up)
    for column in range(COLUMNS)
    if 0 <= column + 3 * right < COLUMNS
]
LINES = torch.zeros(len(FOURS), ROWS * COLUMNS).scatter(1, torch.tensor(FOURS), 1)
STEPS = 300_000
SETTINGS = """algo.gamma=0.9 algo.eta=0.5 algo.lam=0.2 oracle.width=64 oracle.updates=24
estimator.block=8 estimator.trace=0.6 estimator.curiosity=0"""


def heights(boards):
    """`boards` are (N, 2, 42): the stones of the player who is to move, and the other's."""
    return boards.sum(1).view(-1, ROWS, COLUMNS).sum(1).long()


def legal(boards):
    return heights(boards) < ROWS


def observe(boards):
    """For each player and column, at the cell where a stone would land and at the one above: the
    lines through it that hold 1, 2 or 3 of that player's stones and none of the other's."""
    stones = boards @ LINES.T
    kinds = (stones * (stones.flip(1) == 0))[:, :, None] == torch.tensor([[1], [2], [3]])
    cells = F.pad(kinds.float() @ LINES, (0, 2 * COLUMNS)).view(-1, 6, ROWS + 2, COLUMNS)
    rows = heights(boards)[:, None, None] + torch.tensor([[0], [1]])
    return cells.gather(2, rows.expand(-1, 6, -1, -1)).flatten(1)


def play(boards, columns, who):
    """In the games `who`, drop a stone. Returns the boards as the other sees them, and who won."""
    games, after = who.nonzero()[:, 0], boards.clone()
    after[games, 0, heights(boards)[games, columns[games]] * COLUMNS + columns[games]] = 1
    return after.flip(1), who & ((after[:, 0] @ LINES.T).amax(1) == 4)


def at_random(boards, generator):
    return torch.multinomial(legal(boards) + 1e-30, 1, generator=generator)[:, 0]


def win_or_block(boards, generator):
    merit = torch.rand(len(boards), COLUMNS, generator=generator)
    for column, allowed in enumerate(legal(boards).T):
        columns = torch.full((len(boards),), column)
        wins, blocks = (play(view, columns, allowed)[1] for view in (boards, boards.flip(1)))
        merit[:, column] += 8 * allowed + 4 * wins + 2 * blocks
    return merit.argmax(1)


class ConnectFour:
    """A step is the agent's move and the opponent's answer. Either may open a game."""

    single_observation_space = spaces.Box(0, 13, (12 * COLUMNS,))
    single_action_space = spaces.Discrete(COLUMNS)
    metadata = {"autoreset_mode": "SameStep"}  # noqa: RUF012

    def __init__(self, num_envs, opponent):
        self.num_envs, self.opponent = num_envs, opponent

    def reset(self, *, seed):
        self.generator = torch.Generator().manual_seed(seed)
        self.boards = self.openings()
        return observe(self.boards), {"action_mask": legal(self.boards)}

    def openings(self):
        empty = torch.zeros(self.num_envs, 2, ROWS * COLUMNS)
        second = torch.rand(self.num_envs, generator=self.generator) < 0.5
        return play(empty, at_random(empty, self.generator), second)[0]

    def step(self, columns):
        boards, won = play(self.boards, columns, torch.ones(self.num_envs, dtype=torch.bool))
        goes_on, answers = ~won & legal(boards).any(1), torch.zeros_like(columns)
        if goes_on.any():
            answers[goes_on] = self.opponent(boards[goes_on], self.generator)
        last, lost = play(boards, answers, goes_on)
        over = won | lost | ~legal(last).any(1)
        self.boards = torch.where(over[:, None, None], self.openings(), last)
        info = {"action_mask": legal(self.boards), "final_obs": observe(last), "is_success": won}
        return observe(self.boards), won.float() - lost.float(), over, torch.zeros_like(over), info


def learn(steps, seed=0):
    def itself(boards, generator):
        """A few random moves keep the games varied."""
        chances = torch.tensor(agent.policy.probabilities(observe(boards), legal(boards)))
        return torch.multinomial(chances + 0.02 * legal(boards), 1, generator=generator)[:, 0]

    agent = make_agent(*SETTINGS.split(), f"seed={seed}", env=ConnectFour(256, itself))
    return agent.learn(steps)


def main(steps=STEPS):
    result = evaluate(learn(steps).policy, ConnectFour(500, win_or_block), episodes=1000)
    print(result)
    return result.greedy.metrics["success_rate"]


if __name__ == "__main__":
    main()
