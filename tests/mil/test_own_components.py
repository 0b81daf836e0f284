"""A user's own network and augmentation: naming them, and the messages for mistakes."""

from typing import ClassVar, Literal

import pytest
import torch
from mil.cohorts import assert_same_results, recipe, train
from mil.own_components import Thinning, TopMean
from pydantic import ValidationError, create_model
from torch import nn

from histotune.data_io.errors import InputError
from histotune.models.mil import AugmentationConfig, NetworkConfig, Output
from histotune.models.mil.extension import recipe_with
from histotune.models.mil.networks.abmil import Abmil
from histotune.models.mil.recipe import MilRecipe

SETTINGS = {"model": {"name": "top_mean", "k": 2}, "augmentation": {"name": "thinning"}, "training": {"epochs": 1}}


def test_own_components_are_named_like_ours_in_that_recipe_alone(ragged):
    extended = recipe_with([TopMean, Thinning])
    parsed = extended.model_validate(SETTINGS)
    assert (parsed.model, parsed.augmentation) == (TopMean(k=2), (Thinning(),))
    assert_same_results(train(parsed, ragged), train(extended.model_validate_json(parsed.model_dump_json()), ragged), 0)
    ours = {"model": {"query": "linear"}, "augmentation": {"name": "noise"}}
    assert extended.model_validate(ours).model_dump() == MilRecipe.model_validate(ours).model_dump()
    assert extended is recipe_with([TopMean, Thinning, TopMean])
    for other in (MilRecipe, recipe_with([TopMean])):
        with pytest.raises(ValidationError):
            other.model_validate(SETTINGS)


def renamed(annotation, default):
    return create_model("Mine", __base__=TopMean, name=(annotation, default))


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (renamed(Literal["abmil"], "abmil"), "Mine has the name 'abmil', and so has histotune's Abmil"),
        (renamed(Literal["top_mean"], "top_mean"), "and so has TopMean"),
        (renamed(str, "mine"), "Mine needs one name"),
        (renamed(Literal["mine"], ...), "Mine needs one name"),
        (renamed(Literal["Mine"], "Mine"), "lower case"),
        (create_model("Mine", __base__=NetworkConfig), r"(?s)no `build` method.*needs one name"),
        (create_model("Mine", __base__=(TopMean, Abmil)), "inherits the gradient of one of ours"),
        (nn.Linear, "Linear must be a subclass of NetworkConfig or AugmentationConfig"),
    ],
)
def test_a_class_that_cannot_be_named_is_refused(component, message):
    with pytest.raises(InputError, match=message):
        recipe_with([TopMean, component])


class Returning(nn.Module):
    def __init__(self, function, features=1, classes=1):
        super().__init__()
        self.function, self.score = function, nn.Linear(features, classes)

    def forward(self, bag, mask=None):
        return self.function(bag) if mask is None else self.function(self.score(bag), mask)


def network_returning(function, stacks=False):
    class Mine(NetworkConfig):
        stackable: ClassVar[bool] = stacks

        def build(self, features, classes):
            return Returning(function, features, classes)

    return Mine()


def augmentation_returning(function):
    class Mine(AugmentationConfig):
        def build(self, features):
            return Returning(function)

    return Mine()


@pytest.mark.parametrize(
    ("function", "stacks", "message"),
    [
        (lambda scores, _: scores[0], False, r"returned a float32 tensor of shape \(3,\). Return Output"),
        (lambda scores, _: Output(scores[:1], scores[0]), False, r"shape \(1, 3\) as logits.*shape \(3,\)"),
        (lambda scores, _: Output(scores[0], None), False, "None as embedding"),
        (lambda scores, _: Output(scores[0].detach(), scores[0]), False, "no trainable parameter"),
        (lambda scores, _: Output(scores[0], scores[0], scores.softmax(0)), False, r"\(heads, instances\)"),
        (lambda scores, _: Output(scores[0], scores[0], scores.T), False, "sum to 1"),
        (lambda scores, _: Output(scores[0], scores[0], auxiliary_loss=0.1), False, "type float as auxiliary_loss"),
        (lambda scores, _: Output(scores.mean(0), scores[0]), True, "does not honour the mask"),
        (lambda scores, mask: Output(scores[mask].mean(0), scores[0]), True, "does not run under torch.func.vmap"),
    ],
)
def test_a_wrong_output_of_a_network_is_named(ragged, function, stacks, message):
    with pytest.raises(InputError, match=message):
        train(recipe(network_returning(function, stacks)), ragged)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda bag: bag[:, :2], r"shape \(37, 2\).*shape \(instances, 6\)"),
        (lambda bag: bag.numpy(), "type ndarray"),
        (lambda bag: bag.long(), "int64"),
        (lambda bag: bag[1:], r"shape \(0, 6\).*at least one instance"),
    ],
)
def test_a_wrong_output_of_an_augmentation_is_named(ragged, function, message):
    with pytest.raises(InputError, match=message):
        train(recipe(TopMean(), [augmentation_returning(function)]), ragged)


@pytest.mark.parametrize(("built", "message"), [(None, "build returned None"), (nn.LazyLinear(3), "lazy layer")])
def test_a_module_that_cannot_be_trained_is_named(ragged, built, message):
    class Mine(NetworkConfig):
        def build(self, features, classes):
            return built

    with pytest.raises(InputError, match=message):
        train(recipe(Mine()), ragged)


def test_an_augmentation_that_overwrites_its_bag_leaves_the_stored_one_alone(ragged):
    in_place, copying = (
        train(recipe(TopMean(), [augmentation_returning(function)]), ragged) for function in (torch.neg_, torch.neg)
    )
    assert_same_results(in_place, copying, tolerance=0)
