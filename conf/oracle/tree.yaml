# @package _global_
steps_factor: 2  # times the environment's budget
oracle:
  name: tree
