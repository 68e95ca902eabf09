# @package _global_
# For cheap simulators: many environments, and about one replayed transition for each new one.
steps_factor: 5
env: { count: 64 }
algo: { eta: 0.3 }
estimator: { updates: 16, lr_halved_after: 40 }
oracle: { tau_cools_over: 8 }
