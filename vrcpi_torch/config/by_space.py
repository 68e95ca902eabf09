"""Defaults that an environment's spaces choose, in place of the fields' own."""

from typing import Any

REALS = "real-valued actions"
FEW_REALS = 4
MANY_REALS = f"more than {FEW_REALS} real-valued axes"
AXES = "actions with many axes of choices"
IMAGES = "images"
CATEGORIES = "observations that are only categories"

SPACE_DEFAULTS: dict[str, dict[str, Any]] = {
    REALS: {
        "env.count": 4,  # episodes are long, and each should begin with a newer policy
        "algo.gamma": 0.994,
        "algo.eta": 0.3,
        "algo.lam": 0.005,
        "algo.floor": 0.002,
        "algo.capacity": 300_000,
        "estimator.block": 32,  # named here, it shrinks as a vector environment's count grows
        "estimator.counts_floor": False,
        "estimator.width": 128,
        "estimator.updates": 64,
        "estimator.batch": 256,
        "estimator.rounds": 4,
        "estimator.lr": 3e-3,
        "estimator.lr_halved_after": 400,
        "estimator.weight_decay": 0.01,
        "estimator.momentum": 0.5,
        "estimator.trace": 0.6,
        "estimator.window": 8,
        "estimator.recency": 1.2,
        "estimator.patience": 32_768,
        "oracle.width": 128,
        "oracle.updates": 16,
        "oracle.lr": 2e-3,
        "oracle.lr_halved_after": 400,
        "oracle.weight_decay": 0.01,
        "oracle.momentum": 0.5,
        "oracle.averaged_over": 2,
        "oracle.tau": 0.1,
        "oracle.tau_cools_over": 300,
    },
    AXES: {
        "algo.gamma": 0.99,
        "algo.capacity": 200_000,
        "estimator.window": 8,
        "estimator.patience": 32_768,
        "oracle.width": 64,
        "oracle.updates": 12,
        "oracle.tau": 0.1,
    },
    # One state says nothing of another, so a hasty policy would settle on a loop. And it never
    # drifts into a neighbouring state, so a margin from dangers would be a mere detour.
    CATEGORIES: {"oracle.width": 64, "oracle.tau": 0.8, "estimator.counts_floor": False},
}

# Each axis's effect is smaller among many, and a long horizon's noise would hide it.
SPACE_DEFAULTS[MANY_REALS] = SPACE_DEFAULTS[REALS] | {"algo.gamma": 0.99}

FOR_ANY_IMAGES = {
    "env.count": 16,
    "algo.gamma": 0.99,
    "algo.eta": 0.5,  # few components, each of which must look at every image
    "algo.prune": 0.1,
    "algo.lam": 0.1,
    "algo.capacity": 100_000,
    "estimator.stem": "fitted",
    "estimator.block": 16,
    "estimator.updates": 16,
    "estimator.batch": 128,
    "estimator.rounds": 4,
    "estimator.lr_halved_after": 500,
    "estimator.averaged_over": 20,
    "estimator.window": 12,
    "estimator.recency": 1.7,
    "estimator.patience": 131_072,  # returns rise late, since the network must first learn to see
    "oracle.stem": "fitted",
    "oracle.width": 64,
    "oracle.updates": 10,
    "oracle.lr_halved_after": 500,
}
SPACE_DEFAULTS |= {
    f"{IMAGES} and {actions}": SPACE_DEFAULTS[actions] | FOR_ANY_IMAGES for actions in (REALS, AXES)
}
SPACE_DEFAULTS[IMAGES] = FOR_ANY_IMAGES | {
    "algo.eta": 0.7,
    "algo.floor": 0.01,
    "estimator.batch": 64,
    "estimator.rounds": 2,
    "estimator.averaged_over": 10,
    "estimator.layers": 1,
    "estimator.lr": 3e-3,
    "estimator.weight_decay": 0.04,
    "estimator.momentum": 0.8,
    "estimator.retrace": False,  # a nearly greedy policy would cut almost every trace at once
    "estimator.trace": 0.8,
    "estimator.advantage_trace": 0.4,
    "oracle.from_critic": True,
    "oracle.layers": 1,
    "oracle.lr": 4e-3,
    "oracle.weight_decay": 0.04,
    "oracle.momentum": 0.6,
    "oracle.averaged_over": 5,
    "oracle.tau": 0.6,
    "oracle.tau_cools_over": 100,
}
