# @package _global_
steps: 100_000
env:
  id: Taxi-v4
evaluation:
  episodes: 100
