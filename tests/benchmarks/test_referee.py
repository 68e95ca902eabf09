import pytest

from benchmarks.referee import Task, solving_point

TASK = Task("any", threshold=1, interval=2, budget=10, looks=2)


@pytest.mark.parametrize(
    ("scores", "step"),
    [
        ([0, 1, 1], None),  # half an interval confirms nothing
        ([0, 1, 1, 1], 1),
        ([1, 1, 0, 1], 1),
        ([1, 1, 0, 0, 1, 1, 1], 4),
    ],
)
def test_a_solve_is_confirmed_a_full_interval_later(scores, step):
    point = solving_point([(at, 0.0, score) for at, score in enumerate(scores)], TASK)
    assert (point and point[0]) == step
