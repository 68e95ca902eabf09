"""Runs whose iterations take 16 steps and a few milliseconds."""

import resource
import signal
from contextlib import contextmanager

import numpy as np

from tests.support import agent_for

TINY = {"estimator.block": 2, "estimator.updates": 3, "oracle.updates": 1, "evaluation.episodes": 2}
WORDS = ["env=CartPole", "env.max_steps=20", *(f"{key}={value}" for key, value in TINY.items())]


def tiny(env="CartPole-v1", values=None):
    return agent_for(env, TINY | {"env.max_steps": 20} | (values or {}))


def answers(policy):
    """What tells two CartPole policies apart."""
    return policy.probabilities(np.linspace(-0.1, 0.1, 12).reshape(3, 4)).tolist()


@contextmanager
def files_up_to(size):
    """A disk that is full for any file of this many bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
