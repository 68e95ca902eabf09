# @package _global_
# Also for env=MinAtar/Asterix, MinAtar/Freeway, MinAtar/Seaquest and MinAtar/SpaceInvaders.
steps: 500_000
env: { id: MinAtar/Breakout-v1 }
