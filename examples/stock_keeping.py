"""From a shop's order logs to an exported ordering policy.

A shop sells a perishable good, and its demand peaks at the weekend. The staff have always topped
the stock up to one level. Their logs give the first policy, and a simulator improves on it.
"""

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from vrcpi_torch import VRCPI
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.tools.export import export

DEMAND = [3, 3, 3, 4, 8, 12, 2]  # the mean, from Monday to Sunday
PRICE, COST, SPOILAGE, LARGEST_ORDER, DAYS = 3.0, 2.0, 0.25, 15, 28


class Shop(gymnasium.Env):
    """Each evening, order what arrives the next morning. The reward is that day's profit."""

    observation_space = spaces.Dict(stock=spaces.Box(0, np.inf, ()), weekday=spaces.Discrete(7))
    action_space = spaces.Discrete(LARGEST_ORDER + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day = 0, 0
        return self.observe(), {}

    def step(self, order):
        self.stock += order
        sold = min(self.stock, self.np_random.poisson(DEMAND[self.day % 7]))
        self.stock = self.np_random.binomial(self.stock - sold, 1 - SPOILAGE)
        self.day += 1
        return self.observe(), PRICE * sold - COST * order, False, self.day == DAYS, {}

    def observe(self):
        return {"stock": np.array(self.stock, np.float32), "weekday": self.day % 7}


def write_logs(path, months=40):
    """What the shop's books would hold. Returns the staff's mean profit a month."""
    shop, rows = Shop(), []
    for month in range(months):
        seen, _ = shop.reset(seed=month)
        for day in range(DAYS):
            order = max(0, 7 - int(seen["stock"]))
            after, profit, *_ = shop.step(order)
            rows.append((seen["stock"], seen["weekday"], order, profit, False, day == DAYS - 1))
            seen = after
    names = [
        "observations/stock",
        "observations/weekday",
        "actions",
        "rewards",
        "terminals",
        "timeouts",
    ]
    logs = dict(zip(names, np.array(rows, float).T, strict=True))
    np.savez(path, **logs)
    return logs["rewards"].sum() / months


def main(steps=15_000):
    print(f"The staff earn {write_logs('orders.npz'):.1f} a month.")
    agent = VRCPI(Shop, data="orders.npz").learn(steps)
    profit = evaluate(agent.policy, Shop, episodes=40).greedy.mean
    print(f"The learnt policy earns {profit:.1f}.")

    export(agent.policy, "orders.pt2")
    program = torch.export.load("orders.pt2").module()  # this needs only torch
    orders = program(torch.zeros(7), torch.arange(7)).argmax(1)
    print(f"With empty shelves, it orders {orders.tolist()} for Monday to Sunday.")
    return profit


if __name__ == "__main__":
    main()
