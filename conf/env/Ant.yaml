# @package _global_
steps: 300_000
env:
  id: Ant-v5
