# @package _global_
steps: 100_000
env:
  id: Taxi-v4
evaluation:
  episodes: 100
# With 500 unrelated states, the default oracle can settle early on a loop.
algo: { floor: 0.05 }
oracle: { width: 64, tau: 0.8 }
