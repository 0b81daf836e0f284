import pytest
from doc_examples import blocks
from hypothesis import given, settings
from hypothesis import strategies as st

from histotune.data_io.errors import InputError
from histotune.spaces import bundled_spaces, bundled_text, load_space, own_code
from histotune.spaces.effective import effective
from histotune.spaces.tasks import TASKS
from histotune.spaces.tree import count, grid, parameters
from histotune.spaces.yaml_file import dump_documents

CLEAN = """\
objective: auc
model: {name: dsmil, query: {choice: [mlp, linear]}}
augmentation:
  one_of:
    - {name: none}
    - {name: intra_mixup, beta: {uniform: [0, 1]}}
training:
  learning_rate: 1e-4
"""


@pytest.fixture
def load(tmp_path):
    def from_content(content, *overrides):
        path = tmp_path / "space.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_space(path, overrides)

    return from_content


@pytest.mark.parametrize("name", bundled_spaces())
def test_a_bundled_space_loads_by_name_and_as_printed(name, load):
    assert load(bundled_text(name)).document == load_space(name).document


def test_the_paper_grid_follows_the_papers_protocol():
    space = load_space("mixup-mil-paper")
    recipes = [space.recipe(space.written(params)) for params in grid(space.tree)]
    assert len(recipes) == 5 + 2 * (3 + 3 + 3 + 2 + 8)
    assert {(recipe.training.epochs, recipe.training.learning_rate) for recipe in recipes} == {(200, 2e-4)}
    evaluation = space.settings.evaluation
    assert (evaluation.splits, evaluation.validation, evaluation.test) == (32, 0.2, "none")
    assert not space.settings.pruning


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace("1e-4", "0.0001"),
        f"---\n{CLEAN}\n\n---\n",
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content, load):
    assert load(content).document == load(CLEAN).document


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("trails: 3", ["trails", "'trials'"]),
        ("training: {epocs: 3}", ["training.epocs", "'epochs'"]),
        ("model: {name: dsmill}", ["'dsmill'", "'dsmil'"]),
        ("objective: acuracy", ["objective", "'accuracy'"]),
        ("augmentation: {name: intra_mixup, beta: 1.5}", ["augmentation.beta", "1.5", "equal to 1"]),
        ("augmentation: {name: intra_mixup, beta: {uniform: [0, 1.5]}}", ["augmentation.beta", "1.5"]),
        ("augmentation: {one_of: [{name: none}, {name: noise, q: 0.5}]}", ["augmentation.q", "sigma"]),
        ("training: {epochs: {uniform: [1, 5]}}", ["training.epochs", "integer"]),
        ("training: {epochs: {int: [5, 1]}}", ["training.epochs", "low end"]),
        ("training: {learning_rate: {log_uniform: [0, 1]}}", ["above 0"]),
        ("training: {learning_rate: {loguniform: [0.1, 1]}}", ["'log_uniform'"]),
        ("training:\n  learning_rate: 0,001", ["training.learning_rate", "'0,001'"]),
        ("model: {query: mlp, instance_weight: 1}", ["model.query", "no effect"]),
        ("task: multiscale\nmodel: {crops: 0, crop_ratio: 0.5}", ["model.crop_ratio", "no effect"]),
        ("evaluation: {scheme: k_fold, validation: 0.3}", ["evaluation.validation", "no effect"]),
        ("sampler: grid\ntraining: {weight_decay: {uniform: [0, 1]}}", ["training.weight_decay", "grid"]),
        ("sampler: grid\ntraining: {epochs: {int: [1, 1000000000000]}}", ["limit"]),
        ("baseline: {training: {epochs: 0}}", ["baseline", "training.epochs"]),
        ("seed: 1\ntrials: 2\nseed: 2", ["line 3", "duplicate", "seed"]),
        ("model: {query: mlp}\none_of: [{model: {query: linear}}]", ["model.query", "replaces it"]),
        ("one_of: 3", ["one_of takes a list"]),
        ("training: {epochs: true}", ["epochs takes a number"]),
        ("seed: true", ["seed takes a number"]),
        ("augmentation: none", ["{name: none}"]),
        ("seed: 1\nSeed: 2", ["twice"]),
        ("training:\n\tepochs: 2", ["line 2", "tab"]),
        ("- a list", ["keys and values"]),
        ("model: " + "[" * 5000, ["deep"]),
        ("model: &loop {query: *loop}", ["deep"]),
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            ["limit"],
        ),
        ("#" * 300_000, ["limit"]),
        ("model: !!python/object/apply:os.getcwd []", ["line 1"]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_with_its_place(content, expected, load):
    with pytest.raises(InputError) as refusal:
        load(content)
    assert [part for part in ["space.yaml", *expected] if part not in str(refusal.value)] == []


def test_all_problems_come_together(load):
    with pytest.raises(InputError) as refusal:
        load("sead: 1\ntrials: 0\ntraining: {epocs: 1}\naugmentation: {name: intra_mixup, beta: 1.5}")
    assert len(refusal.value.problems) == 4


def test_a_setting_that_some_configs_use_is_kept_but_does_not_tell_the_others_apart(load):
    space = load("model: {query: {choice: [mlp, linear]}, instance_weight: {choice: [0.5, 1]}}")
    configs = [effective(space.recipe(space.written(params))) for params in grid(space.tree)]
    assert len({repr(config) for config in configs}) == 3


def test_the_baseline_keeps_fixed_values_and_drops_augmentation(load):
    baseline = load(CLEAN, "augmentation={name: noise}").baseline()
    assert (baseline.training.learning_rate, baseline.model.query, baseline.augmentation) == (1e-4, "mlp", ())


def test_overrides_reach_values_distributions_and_branches(load):
    space = load(CLEAN, "model.query=linear", "training.epochs={int: [1, 3]}", "augmentation.one_of.1.beta=0.25")
    assert [parameter.name for parameter, _ in parameters(space.tree)] == ["augmentation", "training.epochs"]
    recipe = space.recipe(space.written({"augmentation": "intra_mixup", "training.epochs": 2}))
    assert (recipe.model.query, recipe.augmentation[0].beta) == ("linear", 0.25)


@pytest.mark.parametrize("override", ["epochs", "objective.x=1", "augmentation.one_of.7.q=1"])
def test_an_override_that_cannot_apply_is_refused(override, load):
    with pytest.raises(InputError, match="--set"):
        load(CLEAN, override)


WORDS = "model training augmentation evaluation baseline one_of choice uniform int name epochs beta noise label"
KEYS = st.sampled_from(WORDS.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 3) | st.floats() | KEYS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=8,
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_document_gives_a_space_that_round_trips_or_a_clear_error(tmp_path_factory, document):
    try:
        space = load_space(document)
    except InputError as error:
        assert all(problem.startswith("space") for problem in error.problems)
        return
    path = tmp_path_factory.getbasetemp() / "round-trip.yaml"
    path.write_text(dump_documents(space.document))
    assert load_space(path).document == space.document
    assert count(space.tree) >= 1


def test_set_resets_a_key_and_names_one_network_as_extends_does():
    space = load_space("mil", ["training.learning_rate=null", "model.name=abmil"])
    assert {(one.model.name, one.training.learning_rate) for one in space.corners()} == {("abmil", 2e-4)}


def test_the_baseline_suits_a_setting_that_the_networks_share_and_a_date_is_a_label(load):
    space = load("model: {dropout: 0.1, one_of: [{name: abmil, label: 2024-01-31}, {name: clam_sb}]}")
    assert (space.baseline().model.name, space.baseline().model.dropout) == ("abmil", 0.1)
    assert space.document["model"]["one_of"][0]["label"] == "2024-01-31"


def test_own_configs_may_hold_lists_and_paths_but_no_capitals(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "mil", TASKS["mil"])
    monkeypatch.setattr(own_code, "_loaded", {})
    source = "from pathlib import Path\n" + blocks("docs/extending.md", "python")[0]
    (file := tmp_path / "mine.py").write_text(source.replace("    k: int", "    K: int"))
    with pytest.raises(InputError, match=r"TopMean.K: .* lower case"):
        own_code.load_code(file)
    file.write_text(source.replace("    k: int", "    sizes: list[int] = []\n    file: Path = Path('a')\n    k: int"))
    own_code.load_code(file)
    config = effective(load_space({"model": {"name": "top_mean", "sizes": [16, 8]}}).baseline())
    assert config["model"] == {"name": "top_mean", "sizes": [16, 8], "file": "a", "k": 3}
