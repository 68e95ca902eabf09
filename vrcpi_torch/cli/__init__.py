"""The commands, and `make_agent`, which reads the same words."""
