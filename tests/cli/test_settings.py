import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hydra import compose, initialize

from tests.support import ROOT
from vrcpi_torch import UsageError, make_agent
from vrcpi_torch.cli.compose import compose_config, compose_runs
from vrcpi_torch.cli.presets import CONF
from vrcpi_torch.cli.words import choices, parse
from vrcpi_torch.config.by_space import REALS, SPACE_DEFAULTS
from vrcpi_torch.config.keywords import with_keywords
from vrcpi_torch.config.text import to_yaml
from vrcpi_torch.envs.source import EnvSource


def config(*words):
    return compose_config(parse(words))


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "algo.eta=" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "vrcpi_torch.config" in imported
    assert not imported & {"torch", "pydantic", "hydra", "gymnasium"}


@pytest.mark.parametrize("steps", ["1e5", "100_000", "100000", "1E5", "100000.0"])
def test_numbers_as_people_type_them(steps):
    assert repr(config(f"steps={steps}").steps) == "100000"


@pytest.mark.parametrize("name", ["cartpole", "CARTPOLE", "CartPole-v1"])
def test_spellings_of_a_preset(name):
    assert config(f"env={name}") == config("env=CartPole")


@pytest.mark.parametrize("file", sorted(CONF.glob("[aeo]*/*.yaml")), ids=lambda file: file.stem)
def test_every_preset_composes_and_selects_what_it_names(file):
    composed = config(f"{file.parent.name}={file.stem}")
    chosen = {
        "env": re.sub(r"/.*|-v\d+", "", composed.env.id or "").replace("ALE", "Atari"),
        "algo": composed.algo.variant,
        "estimator": composed.estimator.name,
        "oracle": composed.oracle.name,
    }
    assert chosen[file.parent.name] == file.stem


@pytest.mark.parametrize("game", ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"])
def test_a_suites_games_share_its_preset(game):
    name = f"MinAtar/{game}"
    assert config(f"env={name}") == config("env=MinAtar", f"env.id={name}")
    assert config(f"env={name}").steps == 500_000
    small = "algo.capacity=600", "estimator.updates=1", "oracle.updates=1"
    assert make_agent(f"env={name}", *small).learn(1).env_steps == 256


def test_the_fast_preset_stretches_the_budget_and_yields_to_a_file():
    fast = config("env=CartPole", "preset=fast")
    assert (fast.env.count, fast.steps) == (128, 5 * config("env=CartPole").steps)
    Path("mine.yaml").write_text("preset: fast\nsteps: 100000\nenv.count: 8")
    mixed = config("config=mine.yaml")
    assert (mixed.steps, mixed.env.count, mixed.algo) == (100_000, 8, fast.algo)
    assert config("config=mine.yaml", "preset=default") == config()


def test_a_presets_tuning_stays_with_the_parts_that_it_fits():
    other = config("preset=fast", "oracle=tabular")
    assert (other.oracle, other.algo.eta) == (config("oracle=tabular").oracle, 0.4)
    assert config("preset=fast", "oracle=tests.zoo:Mine").oracle.name == "tests.zoo:Mine"
    with pytest.raises(UsageError, match=r"no setting oracle\.width"):
        config("env=Taxi", "oracle=tree", "oracle.width=8")


def test_algo_overrides_what_the_estimator_implies():
    assert config("algo=cpi", "estimator=trajectory").algo.lam == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=CartPol", "Did you mean CartPole-v1"),
        ("env=CartPole-v7", "Did you mean CartPole-v1"),
        ("env=nowhere:Env-v0", "no module 'nowhere'"),
        ("seed=1", "Name an environment"),
        ("env=CartPole algo.eta=2", "algo.eta=2.0 is out of range. Choose a value in (0, 1]"),
        ("env=CartPole algo.eta=nan", "out of range"),
        ("env=CartPole algo.etaa=0.1", "Did you mean algo.eta"),
        ("env=CartPole gamma=0.9", "Did you mean algo.gamma"),
        ("env=CartPole step=10", "Did you mean steps"),
        ("env=CartPole steps=1.5", "a whole number"),
        ("env=CartPole steps=many", "a whole number"),
        ("env=CartPole steps=10,000", "Add -m"),
        ("env=CartPole steps = 10", "key=value"),
        ("env=CartPole --steps=10", "key=value"),
        ("env=CartPole preset=fats", "Did you mean fast"),
        ("env=CartPole preset=fast estimator=paper", "is for estimator=critic"),
        ("env=CartPole device=gpu", "device=gpu is unknown"),
        ("env=CartPole algo=ppo", "cpi, momentum, vrcpi"),
        ("env=CartPole algo.option=1", "algo.horizon"),
        ("env=CartPole evaluation=3", "evaluation.KEY"),
        ("env=CartPole oracle=tabular", "oracle=mlp"),
        ("env=CartPole oracle=os:getcwd", "subclass of"),
        ("env=CartPole env.backend=subproces", "Did you mean subprocess"),
        ("env=CartPole env.kwargs.mass=1", "env.kwargs do not fit"),
        ("env=CartPole env.wrappers=[TimeLimt]", "Did you mean TimeLimit"),
        ("env=CartPole algo.capacity=1e13", "Lower algo.capacity"),
        ("env=tests.zoo:Counter-v0 evaluation.video=true", "no render mode"),
        ("env=./mine.py:Mine-v0", "write my_env"),
        ("env=CartPole env.wrappers=[TimeLimit]", "do not fit TimeLimit"),
        ("env=FrozenLake env.kwargs.map_name=9x9", "env.kwargs do not fit"),
        ("env=HalfCheetah-v3", "cannot be made"),
        ("-m env=CartPol seed=0,1", "Did you mean CartPole-v1"),
        ("env=CartPole env.workers=2", "no effect without an env.backend other than local"),
        ("env=CartPole seed=${sed}", "key 'sed' not found"),
        ("env=CartPole hydra.run.dir=x", "no setting hydra"),
        ("-m env=glob(Z*)", "matches no preset"),
        ("config=missing.yaml", "Cannot read missing.yaml"),
        ("resume=nowhere", "no checkpoint at nowhere"),
    ],
)
def test_a_slip_gets_one_line_and_no_folder(vrcpi, words, message):
    assert message in vrcpi.error("train", *words.split())
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("module", "words", "extra"),
    [
        ("Box2D", "train env=LunarLander", "box2d"),
        ("sklearn", "train env=CartPole oracle=tree", "tree"),
        ("envpool", "train env=CartPole env.backend=envpool", "envpool"),
        ("optuna", "tune env=CartPole", "tune"),
    ],
)
def test_a_missing_extra_gets_its_install_command(vrcpi, monkeypatch, module, words, extra):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    assert f"-m pip install -e '{ROOT}[{extra}]'" in vrcpi.error(*words.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(encoding):
    text = "env: Acrobot\r\n# café\r\nsteps: 100_000\r\nalgo:\r\n  lam: 1e-3\r\noracle.tau: 0\r\n"
    Path("my file.yaml").write_bytes(text.encode(encoding))
    expected = config("env=Acrobot", "steps=100000", "algo.lam=0.001", "oracle.tau=0", "seed=4")
    assert config("config=my file.yaml", "seed=4") == expected
    assert config("--config-dir", ".", "--config-name", "my file", "seed=4") == expected


def test_words_override_the_file_and_the_file_the_presets():
    Path("mine.yaml").write_text("defaults: [{env: Acrobot}, _self_]\nsteps: 7\nseed: 1\n")
    composed = config("config=mine.yaml", "seed=2")
    assert (composed.env.id, composed.steps, composed.seed) == ("Acrobot-v1", 7, 2)


def test_a_choice_on_the_command_line_keeps_the_files_other_settings():
    Path("mine.yaml").write_text("env: {id: Acrobot-v1, count: 3}\nalgo: {eta: 0.1, lam: 0.5}\n")
    composed = config("config=mine.yaml", "env=CartPole", "algo=cpi")
    assert (composed.env.id, composed.env.count) == ("CartPole-v1", 3)
    assert (composed.algo.eta, composed.algo.lam) == (0.1, 1)


def test_own_presets():
    Path("my conf/env").mkdir(parents=True)
    Path("my conf/env/Big.yaml").write_bytes(
        b"\xef\xbb\xbfid: FrozenLake-v1\r\nkwargs: {map_name: 8x8}\r\n"
    )
    assert config("--config-dir=my conf", "env=big").env.kwargs == {"map_name": "8x8"}


def test_printed_settings_compose_to_themselves(vrcpi):
    words = (
        "env=Taxi",
        "estimator=paper",
        "oracle=tree",
        "algo=momentum",
        "env.kwargs.is_rainy=true",
    )
    Path("all.yaml").write_text(vrcpi("train", *words, "--cfg"))
    assert config("config=all.yaml") == config(*words)


def test_it_works_inside_a_users_own_hydra_application():
    with initialize(version_base="1.3"):
        assert config("env=CartPole").env.id == "CartPole-v1"
        assert compose(overrides=["+mine=1"]) == {"mine": 1}


def test_choices_and_dotted_keys_mix_in_a_file():
    Path("mine.yaml").write_text(
        "env.max_steps: 50\nenv: CartPole\nalgo: cpi\nalgo.eta: 0.1\nevaluation:\n"
        "oracle: tree\noracle.depth: 3\ndefaults: [{estimator: null}]\n"
    )
    words = "env=CartPole env.max_steps=50 algo=cpi algo.eta=0.1 oracle=tree oracle.depth=3"
    assert config("config=mine.yaml") == config(*words.split())


@pytest.mark.parametrize("word", ["algo=vrcpi", "algo=momentum", "estimator=paper", "oracle=tree"])
def test_a_new_choice_replaces_what_came_with_the_files(vrcpi, word):
    words = "env=CartPole", "algo=cpi", "steps=5", "algo.floor=0.3"
    Path("all.yaml").write_text(vrcpi("train", *words, "--cfg"))
    assert config("config=all.yaml", word) == config(*words, word)


def test_an_own_preset_cannot_hide_behind_a_built_in_one(vrcpi):
    Path("env").mkdir()
    Path("env/CartPole.yaml").write_text("id: CartPole-v0")
    assert "Rename yours" in vrcpi.error("train", "--config-dir", ".", "env=CartPole")


def with_file(text, *words):
    Path("mine.yaml").write_text(text)
    return config("config=mine.yaml", *words)


@pytest.mark.parametrize(
    ("text", "words", "key", "value"),
    [
        ("seed: 1\nenv:\n  max_steps: ${seed}", "seed=7", "env.max_steps", 7),
        ("seed: 3", "env.max_steps=${seed}", "env.max_steps", 3),
        ("env.max_steps: ${env.count}", "estimator=paper", "env.max_steps", 128),
        ("checkpoint_every: ${steps}", "env=CartPole oracle=tree", "checkpoint_every", 30_000),
        ("run_dir: ${env.id}_${seed}", "env=Taxi", "run_dir", "Taxi-v4_0"),
        ("env: ${oc.env:NOT_SET,Taxi}", "", "env.id", "Taxi-v4"),
        ('algo: {lam: "0.03"}', "", "algo.lam", 0.03),
        ("run_dir: 2030", "", "run_dir", "2030"),
    ],
)
def test_a_file_is_read_as_hydras_users_expect(text, words, key, value):
    assert with_file(text, *words.split()).flat()[key] == value


@pytest.mark.parametrize(
    ("group", "key", "name"),
    [("estimator", "name", "paper"), ("oracle", "name", "tree"), ("env", "id", "Taxi-v4")],
)
def test_a_name_is_the_same_as_a_choice(group, key, name):
    chosen = config(f"{group}={name}")
    assert config(f"{group}.{key}={name}") == with_file(f"{group}: {{{key}: {name}}}") == chosen


def test_the_words_may_leave_a_files_settings_without_effect():
    assert with_file("env: {backend: ray, workers: 3}", "env.backend=local").env.backend == "local"
    assert with_file("oracle: {name: neural, width: 7}", "oracle=mlp").oracle.width == 7
    assert with_file("oracle: {name: neural, width: 7}", "oracle=tree") == config("oracle=tree")
    with pytest.raises(UsageError, match=r"env\.workers has no effect"):
        with_file("env: {workers: 3}", "env=Taxi")
    with pytest.raises(UsageError, match=r"no setting oracle\.depth"):
        with_file("oracle: {depth: 3}", "oracle.width=7")


def test_what_a_preset_or_a_stored_run_leaves_without_effect_is_no_mistake():
    stored = config("env=Taxi", "estimator=trajectory", "estimator.critic=false")
    stored = stored.with_values({"estimator.window": 12}, allow_idle=True)
    assert stored.estimator.window == 12
    assert with_file(to_yaml(stored)) == stored
    assert with_file(to_yaml(stored, only_given=True)).algo == stored.algo


def test_in_a_sweep_a_setting_needs_an_effect_in_one_run():
    runs = [{"env": "Taxi", "algo.warmup": 9, "algo.schedule": s} for s in ("constant", "local")]
    assert [each.algo.warmup for each in compose_runs(runs)] == [9, 9]
    with pytest.raises(UsageError, match="no effect"):
        compose_runs([runs[0], runs[0] | {"seed": 1}])


def test_a_glob_sweeps_the_presets_with_ones_own():
    Path("env").mkdir()
    Path("env/Cave.yaml").write_text("id: CartPole-v0")
    assert choices(["env=glob(C*)"]) == {"env": ["CartPole", "CliffWalking"]}
    assert choices(["-cd", ".", "env=glob(C*,exclude=Cl*)"])["env"] == ["CartPole", "Cave"]


def test_printed_defaults_are_not_pinned_for_an_environment_that_is_named_later(vrcpi):
    assert with_file(vrcpi("train", "--cfg"), "env=Taxi") == config("env=Taxi")


@pytest.mark.parametrize("name", ["ALE/Breakout-v5", "PongNoFrameskip-v4", "Pong-v4"])
def test_an_atari_id_takes_the_atari_preset(name):
    composed = config(f"env={name}")
    assert composed == config("env=Atari", f"env.id={name}")
    with closing(EnvSource(composed.env).make()) as env:
        assert env.observation_space.shape == (4, 84, 84)


@pytest.mark.parametrize(
    ("word", "shape"),
    [
        ("env.kwargs.obs_type=ram", (128,)),
        ("env.kwargs={frameskip:2}", (210, 160, 3)),
        ("env.wrappers=[GrayscaleObservation]", (210, 160)),
    ],
)
def test_own_atari_observations_are_left_alone(word, shape):
    with closing(EnvSource(config("env=ALE/Breakout-v5", word).env).make()) as env:
        assert env.observation_space.shape == shape


def test_a_dotted_key_in_a_preset_cannot_hide_from_the_words(vrcpi):
    Path("env").mkdir()
    Path("env/Mine.yaml").write_text("# @package _global_\nalgo.eta: 0.1")
    assert "Write it nested" in vrcpi.error("train", "-cd", ".", "env=Mine", "algo.eta=0.3")


def test_a_stored_trust_does_not_pass_to_another_source():
    stored = config("env=CartPole", "start_from=mine", "trust=true")
    Path("run.yaml").write_text(to_yaml(stored))
    assert config("config=run.yaml").trust
    assert not config("config=run.yaml", "start_from=theirs").trust
    assert config("config=run.yaml", "start_from=theirs", "trust=true").trust
    assert not with_keywords(stored, start_from="theirs", trust=None).trust


def test_a_preset_acts_on_a_runs_own_file():
    Path("run.yaml").write_text(to_yaml(config("env=CartPole", "algo.eta=0.1")))
    fast = config("config=run.yaml", "preset=fast")
    assert (fast.env.count, fast.algo.eta) == (128, 0.1)


def test_a_head_start_can_be_taken_back():
    Path("run.yaml").write_text(to_yaml(config("env=CartPole", "start_from=a", "data=b.npz")))
    fresh = config("config=run.yaml", "start_from=null", "data=null")
    assert (fresh.start_from, fresh.data) == (None, None)


def test_the_defaults_that_spaces_chose_do_not_pass_to_another_part():
    stored = config("env=Pendulum", "algo.floor=0.1").with_defaults(SPACE_DEFAULTS[REALS])
    Path("run.yaml").write_text(to_yaml(stored))
    fresh = config("env=Pendulum", "algo.floor=0.1", "estimator=paper")
    again = config("config=run.yaml", "estimator=paper")
    assert (again.algo, again.env, again.oracle) == (fresh.algo, fresh.env, fresh.oracle)
