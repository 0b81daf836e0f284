"""A checked search space."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from ..data_io.errors import InputError
from ..models.task import Recipe
from .effective import effective, reasons_ignored
from .own_code import Code, code_of
from .problems import explain, not_among
from .settings import MAX_TRIALS, Settings
from .tasks import TASKS, Task
from .tree import Branches, Fixed, Parameter, Params, Tree, count, fill, leaf_names, overlay, parameters, parse, plain

RECIPE_KEYS = ("dataset", "model", "augmentation", "training", "calibration", "one_of")
DEFAULT_TRIALS = 60
_RANDOM_PROBES = 32


@dataclass(frozen=True)
class Space:
    """Search settings, and a recipe in which any value may be open."""

    source: str
    settings: Settings
    written_recipe: dict[str, Any]
    tree: Tree

    @property
    def task(self) -> Task:
        return TASKS[self.settings.task]

    @property
    def document(self) -> dict[str, Any]:
        """The space with its settings' defaults written out."""
        return effective(self.settings.model_copy(update={"origin": None})) | self.written_recipe

    @property
    def written_document(self) -> dict[str, Any]:
        """The space with only the settings that it names."""
        return self.settings.model_dump(mode="json", exclude_unset=True, exclude={"origin"}) | self.written_recipe

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def with_evaluation(self, **changes: Any) -> Self:
        return self.with_settings(evaluation=self.settings.evaluation.model_copy(update=changes))

    @property
    def has_baseline(self) -> bool:
        return self.settings.baseline is not False

    @property
    def trials(self) -> int:
        """The most trials that the search can take."""
        available = count(self.tree) + self.has_baseline
        wanted = self.settings.trials or (available if self.settings.sampler == "grid" else DEFAULT_TRIALS)
        return int(min(wanted, available))

    @cached_property
    def code(self) -> tuple[Code, ...]:
        """The user's own files that it needs."""
        return code_of(self.corners())

    @cached_property
    def fetched(self) -> dict[str, Path]:
        """The files that its recipes need, downloaded if need be."""
        return {name: path for recipe in self.corners() for name, path in recipe.fetch().items()}

    def written(self, params: Params) -> dict[str, Any]:
        """The recipe as written, with `params` in its open places."""
        return plain(fill(self.tree, lambda parameter: params[parameter.name]))

    def recipe(self, written: dict[str, Any]) -> Recipe:
        try:
            return self.task.recipe.model_validate(written)
        except ValidationError as error:
            raise InputError(*explain(error, written)) from error

    def baseline(self) -> Recipe:
        """The space's fixed values, defaults for its open ones, and no augmentation."""
        written = _fixed_part(self.tree) | {"augmentation": []}
        first = plain(next(_corners(self.tree)))
        if "dataset" in first:
            written["dataset"] = first["dataset"]
        if written.get("model") and "name" in first.get("model", {}):
            # Settings that the named networks share may not suit the default one.
            written["model"]["name"] = first["model"]["name"]
        changes = self.settings.baseline
        return self.recipe(overlay(written, changes) if isinstance(changes, dict) else written)

    def corners(self) -> list[Recipe]:
        """Recipes that between them reach the baseline, every branch, choice and end of a range, and folds' winners."""
        baseline = [self.baseline()] if self.has_baseline else []
        winners = self.settings.origin.fold_winners if self.settings.origin else ()
        return baseline + [self.recipe(written) for written in (*map(plain, _corners(self.tree)), *winners)]


def build_space(document: dict[str, Any], source: str) -> Space:
    """Check a parsed space file. Raises one `InputError` with all its problems."""
    valid = [*Settings.model_fields, *RECIPE_KEYS]
    problems = [f"{key}: {not_among(key, [*valid, 'extends'], 'key')}" for key in document if key not in valid]
    written_settings = {key: value for key, value in document.items() if key in Settings.model_fields}
    written_recipe = {key: value for key, value in document.items() if key in RECIPE_KEYS and value is not None}
    settings = _settings(written_settings, problems)
    syntax_problems: list[str] = []
    space = Space(source, settings, written_recipe, parse(written_recipe, "", syntax_problems))
    problems += syntax_problems
    if not syntax_problems and settings.task == document.get("task", settings.task):
        problems += [*_recipe_problems(space), *_grid_problems(space)]
    if problems:
        raise InputError(*(f"{source}: {problem}" for problem in dict.fromkeys(problems)))
    return space


def _settings(written: dict[str, Any], problems: list[str]) -> Settings:
    """The settings less any that are wrong, so that the recipe can still be checked."""
    try:
        settings = Settings.model_validate(written)
    except ValidationError as error:
        problems += explain(error, written)
        wrong = {key for details in error.errors() for key in details["loc"][:1] or written.keys() - {"task"}}
        return _settings({key: value for key, value in written.items() if key not in wrong}, problems)
    ignored = settings.evaluation.ignored()
    given = [key for key, value in written.get("evaluation", {}).items() if value is not None]
    problems += [_no_effect(f"evaluation.{key}", ignored[key]) for key in given if key in ignored]
    return settings


def _recipe_problems(space: Space) -> Iterator[str]:
    used: set[str] = set()
    ignored = dict.fromkeys(leaf_names(space.tree), "every alternative of a one_of replaces it")
    problems: list[str] = []
    for filled in _corners(space.tree):
        problems += _problems_of(space, filled, used, ignored)
    # The inside of a range, and combinations, can fail where the corners pass. One example is enough.
    for filled in _random_points(space.tree):
        problems = problems or _problems_of(space, filled, used, ignored)
    yield from problems
    if not problems:
        yield from (_no_effect(name, reason) for name, reason in ignored.items() if name not in used)
    if not problems and space.has_baseline:
        try:
            space.baseline()
        except InputError as error:
            yield from (f"baseline: {problem}" for problem in error.problems)


def _problems_of(space: Space, filled: Any, used: set[str], ignored: dict[str, str]) -> list[str]:
    try:
        recipe = space.recipe(plain(filled))
    except InputError as error:
        return list(error.problems)
    for name, reason in reasons_ignored(filled, recipe):
        if reason is None:
            used.add(name)
        else:
            ignored[name] = reason
    return []


def _grid_problems(space: Space) -> Iterator[str]:
    if space.settings.sampler != "grid":
        return
    for parameter, _ in parameters(space.tree):
        if parameter.options is None:
            yield f"{parameter.name}: a grid cannot cover {parameter.kind}. Use choice, or sampler: tpe."
    if MAX_TRIALS < (size := count(space.tree)) < math.inf:
        yield f"the grid has {size:,} points and the limit is {MAX_TRIALS:,}. Use fewer choices, or sampler: tpe."


def _no_effect(name: str, reason: str) -> str:
    return f"{name}: has no effect ({reason}). Remove it."


def _corners(tree: Tree) -> Iterator[Any]:
    points = [reached_by | {one.name: value} for one, reached_by in parameters(tree) for value in one.values]
    for point in points or [{}]:
        yield fill(tree, lambda parameter, point=point: point.get(parameter.name, parameter.values[0]))


def _random_points(tree: Tree) -> Iterator[Any]:
    generator = random.Random(0)

    def pick(parameter: Parameter) -> Any:
        if parameter.kind == "choice":
            return generator.choice(parameter.values)
        return (generator.randint if parameter.kind == "int" else generator.uniform)(*parameter.values)

    return (fill(tree, pick) for _ in range(_RANDOM_PROBES))


def _fixed_part(tree: Tree) -> Any:
    if isinstance(tree, Fixed):
        return tree.value
    if isinstance(tree, Branches):
        return _fixed_part(tree.shared)
    assert not isinstance(tree, Parameter)
    if isinstance(tree, list):
        return [_fixed_part(child) for child in tree if not _is_open(child)]
    return {key: _fixed_part(child) for key, child in tree.items() if not _is_open(child)}


def _is_open(tree: Tree) -> bool:
    return isinstance(tree, Parameter) or (isinstance(tree, Branches) and not tree.shared)
