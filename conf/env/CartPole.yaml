# @package _global_
steps: 15_000
env:
  id: CartPole-v1
