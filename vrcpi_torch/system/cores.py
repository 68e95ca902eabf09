def usable_cores() -> int:
    """A cluster's job or a container's quota may allow fewer than the machine has."""
    import joblib  # here, because it takes 0.1 s and a plain run never asks

    return int(joblib.cpu_count())
