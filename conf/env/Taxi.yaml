# @package _global_
steps: 150_000
env:
  id: Taxi-v4
evaluation:
  episodes: 100
