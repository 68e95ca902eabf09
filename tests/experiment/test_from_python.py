"""`learn` and `train` in a script: stopping them, going on, and their arguments."""

import itertools
import signal
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from tests import zoo
from tests.experiment.tiny import tiny
from tests.support import assert_identical, assert_same_run
from vrcpi_torch import VRCPI, Config, UsageError, load_policy
from vrcpi_torch.algorithm import Diverged
from vrcpi_torch.config.sb3 import SETTINGS
from vrcpi_torch.experiment.folder import read_metrics
from vrcpi_torch.experiment.run import train

NO_EVALUATION = {"evaluation.episodes": 0}


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def echo_with(event, at):
    """Makes environments that call `event` once, in step number `at` of them all."""
    steps = itertools.count(1)

    class Echo(zoo.Echo):
        def step(self, action):
            if next(steps) == at:
                event()
            return super().step(action)

    return Echo


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def ctrl_c_twice():
    ctrl_c()
    ctrl_c()


def fault():
    raise ZeroDivisionError


def assert_unbroken(agent):
    unbroken = tiny(zoo.Echo).learn(agent.env_steps)
    assert_identical(agent.record()["learner"], unbroken.record()["learner"])


STOPS = pytest.mark.parametrize(
    ("event", "raised", "kept"),
    [
        (ctrl_c, KeyboardInterrupt, 48),
        (ctrl_c_twice, KeyboardInterrupt, 32),
        (fault, ZeroDivisionError, 32),
    ],
)


@STOPS
def test_learning_goes_on_unbroken_after_a_stop(event, raised, kept):
    agent = tiny(echo_with(event, at=44))
    with pytest.raises(raised):
        agent.learn(160)
    assert agent.env_steps == kept
    assert_unbroken(agent.learn(32))


@STOPS
def test_a_stopped_run_is_saved_with_its_finished_iterations(event, raised, kept):
    make = echo_with(event, at=44)
    with pytest.raises(raised):
        train(tiny(make, NO_EVALUATION), quiet=True, steps=80, run_dir="run")
    agent = VRCPI.load("run", make)
    assert agent.env_steps == kept
    assert train(agent, quiet=True, run_dir="run").complete
    assert [row["step"] for row in read_metrics(Path("run"))] == [16, 32, 48, 64, 80]
    assert_unbroken(VRCPI.load("run", make))


def test_a_fault_in_the_last_evaluation_loses_neither_the_run_nor_that_evaluation():
    make = echo_with(fault, at=17)
    with pytest.raises(ZeroDivisionError, match="saved in run at step 16"):
        train(tiny(make), quiet=True, steps=16, run_dir="run")
    score = train(VRCPI.load("run", make), quiet=True).evaluation.greedy.mean
    assert read_metrics(Path("run"))[-1]["greedy_return"] == score
    assert load_policy("run").origin.endswith("best.pt (step 16)")


def test_an_iteration_that_is_cut_off_after_its_rollouts_is_not_saved(monkeypatch):
    agent = tiny(values={"checkpoint_every": 32})

    def interrupt_the_fourth(_, stats):
        if stats.iteration == 3:
            monkeypatch.setattr(agent.algorithm.oracle, "fit", lambda _: ctrl_c_twice())

    with pytest.raises(KeyboardInterrupt, match="saved in run at step 32"):
        train(agent, interrupt_the_fourth, True, run_dir="run")
    assert VRCPI.load("run").env_steps == 32
    monkeypatch.delattr(agent.algorithm.oracle, "fit")
    assert train(agent, quiet=True, steps=96).complete


def test_an_agent_that_has_diverged_is_not_saved():
    agent = tiny(values=NO_EVALUATION | {"estimator.lr": 1e30, "oracle.lr": 1e30})
    with pytest.raises(Diverged):
        train(agent, quiet=True, steps=800, run_dir="run")
    with pytest.raises(UsageError, match="diverged"):
        agent.save("run")
    assert VRCPI.load("run").env_steps == 0


def test_train_begins_a_folder_or_continues_it():
    train(tiny(zoo.Echo), quiet=True, steps=96, run_dir=Path("whole"))
    agent = tiny(zoo.Echo)
    train(agent, quiet=True, steps=32, run_dir="parts")
    train(agent, quiet=True, steps=64)
    assert agent.config.run_dir is None  # so that its settings can begin another run
    train(VRCPI.load("parts", zoo.Echo), quiet=True, steps=9.6e1, run_dir="parts")
    assert_same_run("whole", "parts")
    assert [row["step"] for row in read_metrics(Path("parts"))] == list(range(16, 97, 16))
    with pytest.raises(UsageError, match=r"holds another run.*VRCPI\.load"):
        train(tiny(zoo.Echo), run_dir="parts")
    with pytest.raises(UsageError, match="total, and it has taken 64"):
        train(agent, steps=10)


def test_every_callback_in_a_list_is_called_and_any_can_stop():
    seen = []
    callbacks = [lambda _, stats: stats.iteration % 2 > 0, lambda _, s: seen.append(s.iteration)]
    agent = tiny().learn(160, callbacks)
    assert not train(agent, callbacks, quiet=True).complete
    assert seen == [1, 2, 3, 4]
    with pytest.raises(UsageError, match="A callback is a function"):
        agent.learn(1, [object()])


def test_a_notebook_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    train(tiny(), steps=32)
    out, err = capsys.readouterr()
    assert out == "" and "\r100%" in err


@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (lambda: VRCPI("MlpPolicy", "CartPole-v1"), r"VRCPI\(env\)"),
        (lambda: VRCPI(policy="MlpPolicy", env="CartPole-v1"), r"VRCPI\(env\)"),
        (lambda: VRCPI("CartPole-v1", learning_rate=3e-4), r"oracle\.lr"),
        (lambda: VRCPI("CartPole-v1", verbose=1), "quiet="),
        (lambda: VRCPI("CartPole-v1", gama=0.9), "Did you mean gamma"),
        (lambda: tiny().learn(total_timesteps=100), "steps="),
        (lambda: train(tiny(), tensorboard_log="logs"), "run_dir="),
        (lambda: VRCPI.load("agent.pt", custom_objects={}), "Leave it out"),
    ],
)
def test_a_keyword_from_stable_baselines3_gets_one_line_that_names_ours(call, ours):
    with pytest.raises(UsageError, match=ours):
        call()


def test_every_setting_that_is_advised_exists():
    advised = {key for keys in SETTINGS.values() for key in keys.split(" and ")}
    assert advised <= Config().flat().keys()


@pytest.mark.filterwarnings("error:.*replay")
def test_loading_onto_another_task_is_not_silent():
    tiny("FrozenLake-v1").save("agent.pt")
    VRCPI.load("agent.pt", lambda: gym.make("FrozenLake-v1"))
    with pytest.warns(UserWarning, match="is_slippery=False.*old task's replay.*start_from="):
        VRCPI.load("agent.pt", lambda: gym.make("FrozenLake-v1", is_slippery=False))


def test_resuming_says_how_to_go_on(vrcpi):
    train(tiny(values=NO_EVALUATION), steps=16, run_dir="by id")
    assert "give a total above 16 as steps=." in vrcpi("train", "resume=by id")
    assert "complete already" not in vrcpi("train", "resume=by id", "steps=32")
    train(tiny(zoo.Counter, NO_EVALUATION), steps=16, run_dir="run")
    for words in ([], ["env=Counter-v0"]):
        assert "train(VRCPI.load(FOLDER, env)" in vrcpi.error("train", "resume=run", *words)
    assert train(VRCPI.load("run", zoo.Counter), steps=32).folder.name == "run"


def test_a_class_of_a_script_is_asked_for_again(vrcpi):
    words = "env=CartPole", "encoder=__main__:Features"
    assert "was defined in a script" in vrcpi.error("train", *words)
