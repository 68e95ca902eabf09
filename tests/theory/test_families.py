import gymnasium as gym
import numpy as np

from vrcpi_torch.envs.finite import FiniteEnv
from vrcpi_torch.theory.mdp import FiniteMDP


def test_the_best_policy_of_an_aliased_garnet_is_often_stochastic():
    def improvable(seed):
        mdp = gym.make("vrcpi/AliasedGarnet-v0", seed=seed).unwrapped.mdp
        policies = (np.eye(3)[np.take(each, mdp.observations)] for each in np.ndindex(3, 3, 3))
        return mdp.local_gap(max(policies, key=lambda pi: mdp.rho @ mdp.V(pi))) > 1e-9

    assert sum(map(improvable, range(20))) >= 5


def test_a_move_leads_only_to_possible_successors_or_ends():
    P = [[[0, 0.5, 0.5]], [[0.25, 0, 0]], [[0, 0, 0]]]
    env = FiniteEnv(FiniteMDP.of(P, np.zeros((3, 1)), [1, 0, 0]))
    states, uniforms = np.array([0, 0, 1, 1, 2]), np.array([0, 0.5, 0.2, 0.25, 0])
    successors, _, ended = env.move(states, np.zeros(5, int), uniforms)
    assert (successors.tolist(), ended.tolist()) == ([1, 2, 0, 1, 2], [0, 0, 0, 1, 1])
