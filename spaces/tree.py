"""A recipe with open values: parsing its distributions and branches, and filling them in."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .problems import nearest

Params = dict[str, Any]
RANGES = ("uniform", "log_uniform", "int")
KEYWORDS = ("choice", *RANGES, "one_of")


@dataclass(frozen=True)
class Parameter:
    """One open value. `values` holds the choices, or the two ends of a range."""

    name: str
    kind: str
    values: tuple[Any, ...]

    @property
    def options(self) -> tuple[Any, ...] | range | None:
        """Every value it can take, or None if it is continuous."""
        if self.kind == "int":
            return range(self.values[0], self.values[1] + 1)
        return self.values if self.kind == "choice" else None


@dataclass(frozen=True)
class Fixed:
    name: str
    value: Any


@dataclass(frozen=True)
class Branches:
    """`one_of`: a choice among labelled subtrees, each laid over the keys that stand beside it."""

    choice: Parameter
    shared: dict[str, "Tree"]
    by_label: dict[str, "Tree"]


Tree = Fixed | Parameter | Branches | dict[str, "Tree"] | list["Tree"]
Pick = Callable[[Parameter], Any]


def parse(raw: Any, name: str, problems: list[str]) -> Tree:
    name = name.lstrip(".")
    if isinstance(raw, list):
        return [parse(item, f"{name}.{index}", problems) for index, item in enumerate(raw)]
    if not isinstance(raw, dict):
        return Fixed(name, raw)
    if "one_of" in raw:
        return _parse_branches(raw, name, problems)
    if kind := next((key for key in raw if key in KEYWORDS), None):
        if problem := _distribution_problem(kind, raw):
            problems.append(f"{name}: {problem}")
            return {}
        return Parameter(name, kind, tuple(dict.fromkeys(raw[kind]) if kind == "choice" else raw[kind]))
    for key, value in raw.items():
        if isinstance(value, list) and (meant := nearest(key, KEYWORDS, cutoff=0.7)):
            problems.append(f"{name}: {key!r} is not a distribution. Did you mean {meant!r}?")
    return {key: parse(value, f"{name}.{key}", problems) for key, value in raw.items()}


def fill(tree: Tree, pick: Pick) -> Any:
    """The same shape with `Fixed` leaves only. `pick` is asked just for parameters on the chosen branches."""
    match tree:
        case Fixed():
            return tree
        case Parameter():
            return Fixed(tree.name, pick(tree))
        case Branches():
            return overlay(fill(tree.shared, pick), fill(tree.by_label[pick(tree.choice)], pick))
        case dict():
            return {key: fill(child, pick) for key, child in tree.items()}
        case list():
            return [fill(child, pick) for child in tree]


def plain(filled: Any) -> Any:
    if isinstance(filled, Fixed):
        return filled.value
    if isinstance(filled, dict):
        return {key: plain(child) for key, child in filled.items()}
    return [plain(child) for child in filled]


def overlay(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: overlay(base.get(key), value) for key, value in top.items()}
    return top


def parameters(tree: Tree, reached_by: Mapping[str, str] | None = None) -> Iterator[tuple[Parameter, Params]]:
    """Every parameter, with the branch choices that lead to it."""
    reached_by = dict(reached_by or {})
    if isinstance(tree, Parameter):
        yield tree, reached_by
    elif isinstance(tree, Branches):
        yield tree.choice, reached_by
        yield from parameters(tree.shared, reached_by)
        for label, branch in tree.by_label.items():
            yield from parameters(branch, reached_by | {tree.choice.name: label})
    elif not isinstance(tree, Fixed):
        for child in _children(tree):
            yield from parameters(child, reached_by)


def leaf_names(tree: Tree) -> Iterator[str]:
    """Every value that was written, open or fixed."""
    if isinstance(tree, Fixed | Parameter):
        yield tree.name
    else:
        for child in [tree.shared, *tree.by_label.values()] if isinstance(tree, Branches) else _children(tree):
            yield from leaf_names(child)


def count(tree: Tree) -> float:
    """How many ways there are to fill the tree: infinity if a parameter is continuous."""
    match tree:
        case Fixed():
            return 1
        case Parameter(kind="int", values=(low, high)):
            return high - low + 1
        case Parameter():
            return len(tree.values) if tree.kind == "choice" else math.inf
        case Branches():
            return count(tree.shared) * sum(map(count, tree.by_label.values()))
        case _:
            return math.prod(map(count, _children(tree)))


def grid(tree: Tree) -> list[Params]:
    """Every way to fill a tree that has no continuous parameter."""
    points: list[Params] = [{}]
    for parameter, reached_by in parameters(tree):
        points = [
            extended
            for point in points
            for extended in (
                [point | {parameter.name: value} for value in parameter.options or ()]
                if reached_by.items() <= point.items()
                else [point]
            )
        ]
    return points


def _children(tree: dict[str, Tree] | list[Tree]) -> list[Tree]:
    return list(tree.values()) if isinstance(tree, dict) else tree


def _parse_branches(raw: dict[str, Any], name: str, problems: list[str]) -> Tree:
    branches, choice_name = raw["one_of"], name or "one_of"
    if not isinstance(branches, list) or not branches:
        problems.append(f"{choice_name}: one_of takes a list of alternatives, not {branches!r}.")
        return {}
    shared = {key: parse(value, f"{name}.{key}", problems) for key, value in raw.items() if key != "one_of"}
    if shared and not all(isinstance(branch, dict) for branch in branches):
        problems.append(f"{choice_name}: keys beside one_of go into every alternative, so each must be a mapping.")
    labels = [_label(branch, index) for index, branch in enumerate(branches)]
    by_label: dict[str, Tree] = {}
    for index, (label, branch) in enumerate(zip(labels, branches, strict=True)):
        label = label if labels.count(label) == 1 else f"{label}_{index}"
        if isinstance(branch, dict):
            branch = {key: value for key, value in branch.items() if key != "label"}
        by_label[label] = parse(branch, f"{name}.{label}", problems)
    return Branches(Parameter(choice_name, "choice", tuple(by_label)), shared, by_label)


def _label(branch: Any, index: int) -> str:
    if isinstance(branch, list):
        return "-".join(_label(step, index) for step in branch) or "none"
    label = branch.get("label", branch.get("name")) if isinstance(branch, dict) else branch
    return str(label) if isinstance(label, str | int | float) else f"option_{index}"


def _distribution_problem(kind: str, raw: dict[str, Any]) -> str | None:
    values = raw[kind]
    if len(raw) > 1:
        return f"a distribution stands alone, but {', '.join(raw)} are given together."
    if kind == "choice":
        if not isinstance(values, list) or not values:
            return f"choice takes a list of values, not {values!r}."
        simple = all(isinstance(value, str | int | float | None) for value in values)
        return None if simple else "choice takes plain values. Use one_of for mappings and lists."
    number = int if kind == "int" else int | float
    if not (isinstance(values, list) and len(values) == 2 and all(isinstance(end, number) for end in values)):
        return f"{kind} takes two {'whole ' if kind == 'int' else ''}numbers, [low, high], not {values!r}."
    if not -math.inf < values[0] < values[1] < math.inf:
        return f"{kind} needs a finite low end below a finite high end, not {values!r}."
    if kind == "log_uniform" and values[0] <= 0:
        return f"log_uniform needs ends above 0, not {values!r}."
    return None
