from pathlib import Path

from vrcpi_torch.assembly import suited_to_its_task
from vrcpi_torch.cli.compose import compose_config
from vrcpi_torch.config import Config
from vrcpi_torch.experiment.folder import read_config
from vrcpi_torch.experiment.tuning import DEFAULT_SPACE, default_space

STUDY = "env=tests.zoo:Echo-v0", "steps=320", "estimator.block=8", "rescore=2", "output=a study"


def test_a_study_is_continued_and_its_winner_trains(vrcpi):
    words = *STUDY, "space.algo.floor=[0.01,0.9,1.0]", "space.oracle.lr=[1e-9,1e-2]"
    words += "oracle.width=32", "oracle.tau=0.3"  # the bounds below are for this oracle
    assert "trial 2 of 2" in vrcpi("tune", *words, "trials=2")
    out = vrcpi("tune", *words, "trials=14")
    assert out.startswith("trial 3 of 14") and "pruned" in out and "2 fresh seeds" in out
    vrcpi("train", "config=a study/best.yaml", "run_dir=run")
    winner = read_config(Path("run"))
    assert f"Winner: algo.floor={winner.algo.floor} oracle.lr={winner.oracle.lr:.3g}\n" in out
    assert winner.algo.floor < 1 and winner.oracle.lr > 1e-6  # the others cannot learn
    assert "other settings" in vrcpi.error("tune", *words, "algo=cpi")


def test_a_trial_that_diverges_does_not_end_the_study(vrcpi):
    out = vrcpi("tune", *STUDY, "space.estimator.lr=[0.003,0.004,1e30]", "trials=6")
    assert "diverged" in out and "Winner: estimator.lr=0.00" in out


def test_a_wrong_space_is_refused_before_any_work(vrcpi):
    assert "out of range" in vrcpi.error("tune", *STUDY, "space.algo.eta=[0.1,2]")
    assert not Path("a study").exists()


def test_the_default_space_is_valid_and_leaves_fixed_settings_alone():
    searched = set()
    for values in ({}, {"estimator": "trajectory"}, {"estimator": "paper", "oracle": "tree"}):
        config = compose_config(values)
        for key, ends in default_space(config, set()).items():
            searched |= {key for end in ends if config.with_values({key: end}).flat()[key] == end}
    assert searched == DEFAULT_SPACE.keys()
    cpi = Config().with_values({"algo.lam": 1})
    assert not {"algo.eta", "algo.lam"} & default_space(cpi, {"algo.eta"}).keys()
    images = suited_to_its_task(compose_config({"env": "MinAtar"}))
    assert "oracle.lr" not in default_space(images, set())
