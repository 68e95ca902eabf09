"""Checkpoint files, their earlier formats, and how a part of the learner is saved."""
