# @package _global_
steps: 30_000
env:
  id: MountainCarContinuous-v0
