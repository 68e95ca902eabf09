"""What each preset's last policy reaches, and the other estimators and oracles on CartPole."""

import argparse
import time

import gymnasium
import numpy as np

from benchmarks import ledger, race
from vrcpi_torch import Policy, make_agent
from vrcpi_torch.evaluation import evaluate
from vrcpi_torch.report.tables import Cell, Table
from vrcpi_torch.theory.families import from_toy_text

SEEDS = race.SEEDS[:3]
EXACT = {
    "env=FrozenLake": "FrozenLake-v1",
    "env=Taxi": "Taxi-v4",
    "env=CliffWalking": "CliffWalking-v1",
}
TIME_LIMIT = 200  # where a task has none
EPISODES = {
    "env=Blackjack": 50_000,
    "env=Pendulum env.grid=5": 100,
    "env=CartPole oracle=tree": 50,
    "env=CartPole estimator=trajectory": 50,
    "env=CartPole estimator=paper": 50,
}


def exact_return(env_id: str, policy: Policy | None) -> float:
    """Of the greedy policy, or the best possible."""
    env = gymnasium.make(env_id)
    mdp, pi = from_toy_text(env), None
    if policy:
        states, mask_of = np.arange(len(mdp.r)), getattr(env.unwrapped, "action_mask", None)
        masks = [mask_of(state) for state in states] if mask_of else None
        actions, _ = policy.predict(states, deterministic=True, action_masks=masks)
        pi = np.eye(mdp.r.shape[1])[actions]
    return mdp.episode_return(pi, gymnasium.spec(env_id).max_episode_steps or TIME_LIMIT)


def run(words: str, seed: int) -> tuple[int, float, float]:
    agent, start = make_agent(*words.split(), f"seed={seed}"), time.process_time()
    policy = agent.learn(agent.config.steps).policy
    seconds = time.process_time() - start
    if words in EXACT:
        return agent.config.steps, seconds, exact_return(EXACT[words], policy)
    return agent.config.steps, seconds, evaluate(policy, episodes=EPISODES[words]).greedy.mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    workers, rows = parser.parse_args().workers, list[list[Cell]]()
    for words in [*EXACT, *EPISODES]:
        jobs = [{"words": words, "seed": seed} for seed in SEEDS]
        steps, seconds, returns = np.transpose(ledger.measure("presets", run, jobs, workers))
        best = exact_return(EXACT[words], None) if words in EXACT else None
        shown = ", ".join(f"{value:.3g}" for value in returns)
        rows.append([words, steps[0], round(np.median(seconds)), shown, best])
    table = Table(["", "steps", "CPU seconds", "greedy return, by seed", "best possible"], rows)
    ledger.publish("benchmarks.md", "presets", table.markdown())


if __name__ == "__main__":
    main()
