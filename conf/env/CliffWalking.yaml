# @package _global_
steps: 30_000
env:
  id: CliffWalking-v1
  max_steps: 200  # it has no time limit of its own
