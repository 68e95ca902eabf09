"""A run on disk: its folder, dashboard, evaluations and checkpoints. Then many runs."""
