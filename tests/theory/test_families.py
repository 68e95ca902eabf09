import gymnasium as gym
import numpy as np

from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.theory.mdp import FiniteMDP


def test_a_stochastic_policy_can_beat_all_others_on_an_aliased_garnet():
    mdp = gym.make("vrcpi/AliasedGarnet-v0", seed=5).unwrapped.mdp

    def best(tables):
        return max(mdp.rho @ mdp.V(table[mdp.observations]) for table in tables)

    deterministic = [np.eye(3)[list(actions)] for actions in np.ndindex(3, 3, 3)]
    assert best(0.9 * table + 0.1 / 3 for table in deterministic) > best(deterministic)


def test_a_move_leads_only_to_possible_successors_or_ends():
    P = [[[0, 0.5, 0.5]], [[0.25, 0, 0]], [[0, 0, 0]]]
    env = FiniteEnv(FiniteMDP.of(P, np.zeros((3, 1)), [1, 0, 0]))
    states, uniforms = np.array([0, 0, 1, 1, 2]), np.array([0, 0.5, 0.2, 0.25, 0])
    successors, _, ended = env.move(states, np.zeros(5, int), uniforms)
    assert (successors.tolist(), ended.tolist()) == ([1, 2, 0, 1, 2], [0, 0, 0, 1, 1])
