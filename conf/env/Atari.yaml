# @package _global_
# Also for any other game by its id, as in env=ALE/Breakout-v5.
steps: 1_000_000
env:
  id: ALE/Pong-v5
  kwargs: { frameskip: 1 }  # the wrapper skips frames
  max_steps: 27_000
  wrappers: [AtariPreprocessing, { name: FrameStackObservation, stack_size: 4 }]
