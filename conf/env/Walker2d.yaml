# @package _global_
steps: 300_000
env:
  id: Walker2d-v5
