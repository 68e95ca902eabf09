# @package _global_
# The defaults, so that a sweep can compare: preset=default,fast
