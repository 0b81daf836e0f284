from pathlib import Path

import jsonschema
import pytest

from histotune.data_io.errors import InputError
from histotune.spaces import bundled_spaces, json_schema, parameter_reference
from histotune.spaces.bundled import bundled_path
from histotune.spaces.loading import load_space
from histotune.spaces.yaml_file import read_documents


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft7Validator.check_schema(json_schema())
    return jsonschema.Draft7Validator(json_schema())


def test_the_reference_in_the_docs_is_current_and_explains_every_key():
    reference = parameter_reference()
    assert (Path(__file__).parents[2] / "docs/reference.md").read_text(encoding="utf-8") == reference
    assert [line for line in reference.splitlines() if line.endswith("|  |")] == []


@pytest.mark.parametrize("name", bundled_spaces())
def test_the_schema_takes_the_bundled_spaces(name, validator):
    validator.validate(read_documents(bundled_path(name))[0])


@pytest.mark.parametrize(
    "space",
    [
        {"trails": 5},
        {"model": {"name": "abmil", "query": "mlp"}},
        {"augmentation": [{"one_of": [{"name": "intra_mixup", "beta": {"uniform": [0, 1.5]}}]}]},
        {"training": {"epochs": {"uniform": [1, 5]}}},
        {"task": "mil", "model": {"crops": 2}},
    ],
)
def test_the_schema_refuses_what_histotune_refuses(space, validator):
    assert not validator.is_valid(space)
    with pytest.raises(InputError):
        load_space(space)


def test_a_space_extends_a_bundled_one_or_a_file_beside_it(tmp_path):
    (tmp_path / "lab.yaml").write_text("extends: mil-quick\ntraining: {learning_rate: 1e-3, standardise: null}")
    (tmp_path / "mine.yaml").write_text("extends: lab.yaml\nmodel: {name: abmil}\ntraining: {epochs: {int: [2, 4]}}")
    mine, bundled = load_space(tmp_path / "mine.yaml", ["trials=3"]).document, load_space("mil-quick").document
    decay = bundled["training"]["weight_decay"]
    training = {"epochs": {"int": [2, 4]}, "learning_rate": 1e-3, "weight_decay": decay}
    assert mine == bundled | {"trials": 3, "model": {"name": "abmil"}, "training": training}

    (tmp_path / "lab.yaml").write_text("extends: mine.yaml")
    with pytest.raises(InputError, match="extends itself"):
        load_space(tmp_path / "mine.yaml")
