# @package _global_
steps: 300_000
env:
  id: Hopper-v5
