# @package _global_
steps_factor: 100  # times the environment's budget
estimator:
  name: paper
