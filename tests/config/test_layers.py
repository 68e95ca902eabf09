import pickle
from dataclasses import replace

import pytest

from vrcpi_torch.cli.compose import compose_config
from vrcpi_torch.config import (
    SPACE_DEFAULTS,
    AlgoConfig,
    Config,
    PaperConfig,
    TreeConfig,
    continued,
    frozen_changes,
)
from vrcpi_torch.config.by_space import REALS
from vrcpi_torch.config.identity import BEFORE_FORMAT_5
from vrcpi_torch.config.keywords import with_keywords
from vrcpi_torch.config.text import from_yaml, to_yaml

BOX = {"algo.gamma": 0.97, "algo.floor": 0.2, "estimator.width": 128, "steps": 777}


def test_a_part_means_the_same_by_every_route():
    paper = Config(estimator=PaperConfig())
    assert (paper.algo.gamma, paper.env.count, paper.steps) == (0.9, 128, 10_000_000)
    for other in (
        replace(Config(), estimator=PaperConfig()),
        Config(oracle=TreeConfig()).with_values({"estimator.name": "paper", "oracle": "neural"}),
        Config.from_dict({"estimator": {"name": "paper"}}),
        with_keywords(Config(), estimator="paper", gamma=None),
        compose_config({"estimator": "paper"}),
        compose_config({"estimator.name": "paper"}),
    ):
        assert other == paper
    assert paper.with_values({"estimator": "critic"}) == Config()


def test_a_presets_budget_is_stretched_by_a_part_that_is_chosen_later():
    later = compose_config({"env": "Taxi", "estimator.lr": 1}).with_values({"estimator": "paper"})
    assert later == compose_config({"env": "Taxi", "estimator": "paper"})
    assert compose_config({"env": "CartPole"}).with_values({"oracle": "tree"}).steps == 30_000


@pytest.mark.parametrize(
    "given",
    [
        Config(algo=AlgoConfig(gamma=0.995)),
        Config(algo=replace(AlgoConfig(), gamma=0.995)),
        Config().with_values({"algo.gamma": 0.995}),
        with_keywords(None, gamma=0.995),
        compose_config({"algo.gamma": 0.995}),
    ],
)
def test_a_given_value_stays_although_it_is_the_default(given):
    moved = replace(given, seed=1, algo=replace(given.algo, eta=0.5)).with_values({"threads": 2})
    filled = pickle.loads(pickle.dumps(moved)).with_defaults(BOX)
    assert (filled.algo.gamma, filled.algo.floor, filled.algo.eta) == (0.995, 0.2, 0.5)
    assert filled.with_values({"estimator": "paper"}).algo.gamma == 0.995


def test_defaults_yield_to_presets_and_parts_and_last_through_changes():
    filled = Config().with_defaults(BOX).with_values({"seed": 1})
    assert {key: filled.flat()[key] for key in BOX} == BOX
    assert filled.with_defaults({}) == Config(seed=1)
    paper = filled.with_values({"estimator": "paper"})
    assert (paper.algo.gamma, paper.algo.floor, paper.steps) == (0.9, 0.2, 77_700)
    tuned = compose_config({"env": "Taxi", "preset": "fast"}).with_defaults(BOX | {"algo.eta": 0.1})
    assert (tuned.algo.gamma, tuned.algo.eta, tuned.steps) == (0.97, 0.4, 500_000)


def test_stored_settings_are_all_given_even_those_that_their_release_lacked():
    stored = Config().to_dict()
    del stored["estimator"]["width"]
    assert Config.from_dict(stored).with_defaults(BOX) == Config()


def test_the_same_command_continues_a_run_whose_spaces_chose_defaults(monkeypatch):
    monkeypatch.setitem(SPACE_DEFAULTS, "box", BOX)
    asked = Config(seed=3)
    saved = Config.from_dict(asked.with_defaults(BOX).to_dict())
    assert frozen_changes(saved, asked) == []
    assert continued(saved, replace(asked, steps=9)) == replace(saved, steps=9)
    changes = frozen_changes(saved, asked.with_values({"algo.gamma": 0.995}))
    assert changes == ["algo.gamma", "estimator.finite_horizon"]
    assert frozen_changes(saved.with_values({"algo.eta": 0.5}), asked) == ["algo.eta"]


@pytest.mark.parametrize("only_given", [False, True])
def test_text_stays_text_through_a_file(tmp_path, only_given):
    texts = ["1e3", "-1E-3", ".5e1", "1_000", "true", "no", "null", "${seed}", "???", "é: #", ""]
    config = Config().with_values({"env.kwargs": {"texts": texts, "1e3": 1e-9, "large": 1e22}})
    text = to_yaml(config, only_given)
    (tmp_path / "saved.yaml").write_text(text, encoding="utf-8")
    again = compose_config({"config": "saved.yaml"})
    assert again == Config.from_dict(from_yaml(text)) == config
    assert again.with_defaults(BOX).algo.gamma == (0.97 if only_given else 0.995)


def test_a_run_that_was_stored_with_the_former_default_grid_is_the_same_run():
    today = Config.from_dict(Config.from_dict({"env.grid": 5}).to_dict())
    assert frozen_changes(today, Config()) == ["env.grid"]
    stored = today.with_values(BEFORE_FORMAT_5)
    assert frozen_changes(stored, Config()) == []
    assert frozen_changes(stored, Config.from_dict({"env.grid": 7})) == ["env.grid"]


def test_a_run_without_shrinkage_is_not_taken_for_one_with_it():
    asked = Config.from_dict({"algo.gamma": 0.98})
    stored = asked.with_values({"algo.shrink": False}).with_defaults(SPACE_DEFAULTS[REALS])
    assert frozen_changes(Config.from_dict(stored.to_dict()), asked) == ["algo.shrink"]


def test_a_given_discount_holds_beside_the_settings_of_a_stored_run(tmp_path):
    (tmp_path / "saved.yaml").write_text(to_yaml(Config(), False), encoding="utf-8")
    assert compose_config({"config": "saved.yaml"}).estimator.finite_horizon
    assert not compose_config({"config": "saved.yaml", "algo.gamma": 0.9}).estimator.finite_horizon
    stored = Config.from_dict(Config().to_dict())
    assert with_keywords(stored, eta=0.1).estimator.finite_horizon
    assert not with_keywords(stored, gamma=0.9).estimator.finite_horizon
