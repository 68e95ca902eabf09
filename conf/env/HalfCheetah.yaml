# @package _global_
steps: 300_000
env:
  id: HalfCheetah-v5
