"""A space's parameters as Optuna distributions."""

from collections.abc import Iterable
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import Trial

from .tree import Parameter, Params, Tree, fill, parameters


def distributions(tree: Tree, names: Iterable[str]) -> dict[str, BaseDistribution]:
    by_name = {parameter.name: parameter for parameter, _ in parameters(tree)}
    return {name: _distribution(by_name[name]) for name in names}


def suggest(tree: Tree, trial: Trial) -> Params:
    """Let the trial's sampler fill the tree, asking only for the parameters on the branches it takes."""

    def pick(parameter: Parameter) -> Any:
        match _distribution(parameter):
            case FloatDistribution(low=low, high=high, log=log):
                return trial.suggest_float(parameter.name, low, high, log=log)
            case IntDistribution(low=low, high=high):
                return trial.suggest_int(parameter.name, low, high)
            case _:
                return trial.suggest_categorical(parameter.name, parameter.values)

    fill(tree, pick)
    return trial.params


def _distribution(parameter: Parameter) -> BaseDistribution:
    if parameter.kind == "choice":
        return CategoricalDistribution(parameter.values)
    low, high = parameter.values
    if parameter.kind == "int":
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=parameter.kind == "log_uniform")
