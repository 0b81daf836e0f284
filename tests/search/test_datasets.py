"""Searches over several datasets of the same slides."""

import numpy as np
import pytest
from variants import variant

from histotune.data_io.errors import InputError
from histotune.search import dry_run
from histotune.search.planning.datasets import space_over


def test_datasets_that_differ_in_slides_or_labels_are_refused(space, bags, make_bags, tmp_path):
    fewer = variant(bags, tmp_path / "fewer", np.copy, slice(1, None))
    relabelled = variant(make_bags(relabel=lambda patient, _: patient // 15), tmp_path / "relabelled", np.copy)
    for other, message in ((fewer, bags.ids[0]), (relabelled, "differ in their labels"), (bags, "different names")):
        with pytest.raises(InputError, match=message):
            dry_run(space, [bags, other], tmp_path / "run")
    with pytest.raises(InputError, match="names the dataset 'uni'"):
        dry_run(space | {"dataset": "uni"}, bags, tmp_path / "run")


@pytest.mark.parametrize("first", [{"dataset": "a"}, {}])
def test_every_config_names_its_dataset_where_some_branches_do(first):
    branches = [first | {"model": {"query": "linear"}}, {"dataset": "b"}]
    assert [recipe.dataset for recipe in space_over(["a", "b"], {"one_of": branches}, ()).corners()] == ["a", "a", "b"]
