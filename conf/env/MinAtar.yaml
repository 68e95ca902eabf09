# @package _global_
# Also for env=MinAtar/Asterix, MinAtar/Freeway, MinAtar/Seaquest and MinAtar/SpaceInvaders.
steps: 500_000
env: { id: MinAtar/Breakout-v1, count: 32 }
algo: { gamma: 0.988, eta: 0.4, lam: 0.1, floor: 0.01, capacity: 200_000 }
estimator:
  block: 16
  updates: 20
  lr: 4e-3
  lr_halved_after: 300
  weight_decay: 0.08
  trace: 0.45
  window: 8
  recency: 1.7
  curiosity: 0
oracle:
  width: 64
  updates: 12
  lr: 4e-3
  lr_halved_after: 300
  weight_decay: 0.08
  tau: 0.4
  tau_cools_over: 100
