# @package _global_
steps: 100_000
env:
  id: FrozenLake-v1
evaluation:
  episodes: 500  # a return is 0 or 1
