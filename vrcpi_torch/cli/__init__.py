"""The commands. With `make_agent`, the only importers of Hydra."""
