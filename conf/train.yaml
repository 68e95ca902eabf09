# vrcpi_torch/config.py holds every setting and its default; `--help` lists them.
# The files of these groups only override some, a later group over an earlier one.
defaults:
  - _self_
  - env: null
  - oracle: null
  - estimator: null
  - preset: null
  - algo: vrcpi
