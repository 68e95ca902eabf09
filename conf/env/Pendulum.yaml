# @package _global_
steps: 30_000
env:
  id: Pendulum-v1
