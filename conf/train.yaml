# The one order of merging: a later entry overrides an earlier one, and `${...}` is resolved last.
# Every setting and its default is declared in vrcpi_torch/config/, and `--help` lists them.
defaults:
  - _self_
  - env: null
  - oracle: null
  - estimator: null
  - preset: null
  - algo: null
  - vrcpi_file: null  # the user's config=FILE
  - vrcpi_words: null  # the command line
