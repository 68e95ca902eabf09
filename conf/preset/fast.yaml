# @package _global_
# For cheap simulators: many environments, and under one replayed transition for each new one.
steps_factor: 5  # times the environment's budget
unfit:  # these parts need a lower algo.eta
  parts: [paper, trajectory, tree]
  message: preset=fast is for estimator=critic, and not for oracle=tree. Leave one of them out.
env: { count: 128 }
algo: { eta: 0.4, lam: 0.2, capacity: 100_000 }
estimator: { updates: 20, rounds: 2, lr_halved_after: 40 }
oracle: { tau: 0.8, tau_cools_over: 8 }
