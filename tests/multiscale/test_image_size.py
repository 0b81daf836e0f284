import pytest

from histotune.data_io.errors import InputError
from histotune.models.multiscale.recipe import MultiscaleRecipe


def test_an_image_too_small_for_the_backbone_is_named():
    recipe = MultiscaleRecipe(model={"backbone": "inception_v3", "weights": "random", "image_size": 64})
    with pytest.raises(InputError, match="image_size is 64"):
        recipe.fetch()
