"""Where environments run: in this process, in workers, or in EnvPool."""
