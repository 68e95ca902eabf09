# @package _global_
steps: 30_000
env:
  id: Acrobot-v1
