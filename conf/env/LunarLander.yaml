# @package _global_
steps: 200_000
env:
  id: LunarLander-v3
