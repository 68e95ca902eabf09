# @package _global_
steps: 50_000
env:
  id: Blackjack-v1
evaluation:
  episodes: 2000  # one hand says little
