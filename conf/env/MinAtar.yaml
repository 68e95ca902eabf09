# @package _global_
# Also for env=MinAtar/Asterix, MinAtar/Freeway, MinAtar/Seaquest and MinAtar/SpaceInvaders.
steps: 500_000
env: { id: MinAtar/Breakout-v1, count: 32 }
algo: { gamma: 0.99, eta: 0.4, lam: 0.1, floor: 0.01, capacity: 200_000 }
estimator:
  block: 16
  updates: 48
  rounds: 3
  lr: 4e-3
  lr_halved_after: 300
  weight_decay: 0.04
  momentum: 0.8
  averaged_over: 20
  trace: 0.9
  advantage_trace: 0.35
  window: 12
  recency: 1.7
  curiosity: 0
oracle:
  width: 64
  updates: 12
  lr: 4e-3
  lr_halved_after: 300
  weight_decay: 0.04
  momentum: 0.6
  averaged_over: 5
  tau: 0.8
  tau_cools_over: 40
