# @package _global_
steps_factor: 8  # times the environment's budget
estimator:
  name: trajectory
