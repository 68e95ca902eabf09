"""Exact finite MDPs, and the bounds and parameters of the paper."""
