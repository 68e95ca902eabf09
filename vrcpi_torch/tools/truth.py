"""The truth about an agent that trains on a finite MDP."""

import numpy as np

from vrcpi_torch.agent import VRCPI
from vrcpi_torch.arrays import Array
from vrcpi_torch.data.dataset import Dataset
from vrcpi_torch.data.mixture import Mixture
from vrcpi_torch.envs.backends.finite import FiniteBackend
from vrcpi_torch.system.devices import fetched


class Truth:
    def __init__(self, agent: VRCPI, backend: FiniteBackend) -> None:
        self._algorithm = agent.algorithm
        self.mdp = backend.mdp.but(gamma=agent.config.algo.gamma)
        self._states = agent.policy.format.decode(backend.packed)

    @classmethod
    def of(cls, agent: VRCPI) -> Truth | None:
        """None with memory too, for a policy is then no table of the MDP's states."""
        backend, memory = agent.envs.backend, agent.policy.format.memory
        return cls(agent, backend) if isinstance(backend, FiniteBackend) and not memory else None

    def tables(self, policy: Mixture) -> Array:
        """π_t and π_{t−1}: (2, S, A)."""
        tables = fetched(policy.last_two(self._states).double())
        return np.asarray(tables / tables.sum(2, keepdims=True))

    def estimate(self, dataset: Dataset) -> Array:
        """v_t: the dataset's rows summed for each observation."""
        totals = np.zeros_like(self.mdp.by_observation(self.mdp.r))
        for inputs, gains, weights in dataset.batches():
            assert inputs.codes is not None
            np.add.at(totals, fetched(inputs.codes[:, 0]), fetched(gains * weights[:, None]))
        return totals

    def gaps(self) -> dict[str, float]:
        pi = self.tables(self._algorithm.result)[0]
        return {"local_gap": self.mdp.local_gap(pi), "global_gap": self.mdp.global_gap(pi)}

    def gradient_error(self) -> float:
        """max over π, π′ of <v_t − ∇V(π_t), π − π′>, which ignores the baselines."""
        pi = self.tables(self._algorithm.policy)[1]  # the loop has moved on to π_{t+1}
        error = self.estimate(self._algorithm.dataset) - self.mdp.by_observation(
            self.mdp.gradient(pi)
        )
        return float(np.ptp(error, axis=1).sum())
