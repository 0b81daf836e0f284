"""What a rerun trains on: the search's own data and sides, or other data under the seal."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data_io.dataset import Dataset
from ...data_io.errors import InputError, listing
from ...spaces.settings import EXPORT_FORMAT, Origin
from ...spaces.space import Space
from ...spaces.tree import parameters
from ..planning.datasets import Data, open_datasets
from ..planning.format_1 import with_format_1_defaults
from ..planning.plan import Plan, make_plan
from ..planning.resources import ResourceRequest
from ..planning.seal_log import Use, marks_of
from ..planning.splits import NOBODY, Division, folds_hash, parts_that_cover, searchable_items, split_pool


def checked_rerun_plan(space: Space, data: Data | None, request: ResourceRequest) -> Plan:
    origin, given = space.settings.origin, open_datasets(data) if data else {}
    if open_values := [parameter.name for parameter, _ in parameters(space.tree)]:
        raise InputError(f"{space.source} leaves {', '.join(open_values)} open. Rerun a file from `histotune export`.")
    if origin and origin.format_version > EXPORT_FORMAT:
        raise InputError(f"{space.source} was exported by a later histotune. Upgrade histotune.")
    name = space.recipe(space.written({})).dataset or ""
    if origin is None:
        if not given:
            raise InputError(f"{space.source} names no dataset. Say where it is with --data.")
        plan = make_plan(space, {name: given[name]} if name in given else given, request)
    else:
        plan = _of_export(space, origin, name, given, request)
    plan.prepare()
    return plan


def deployment_plan(plan: Plan) -> Plan:
    """Every patient trains most of the ensemble's models, and calibrates the rest."""
    evaluation, everyone = plan.space.settings.evaluation, np.arange(len(plan.dataset))
    if len({item for fold in plan.folds for item in fold.train}) == len(everyone) and not len(plan.test_items):
        return plan
    space = plan.space.with_evaluation(test="none")
    if evaluation.scheme != "k_fold":
        splits = max(len(plan.folds), parts_that_cover(evaluation.validation))
        space = space.with_evaluation(scheme="repeated_holdout", splits=splits)
    folds = split_pool(plan.dataset, everyone, NOBODY, space.settings.evaluation, space.settings.seed)
    return replace(plan, space=space, folds=folds)


def _of_export(space: Space, origin: Origin, name: str, given: dict[str, Dataset], request: ResourceRequest) -> Plan:
    """The config's own dataset comes first."""
    own = origin.datasets.get(name, {"path": origin.dataset, "fingerprint": origin.fingerprint})
    named = {recipe.dataset for recipe in space.corners()}
    wanted = {name: own} | {other: entry for other, entry in origin.datasets.items() if other in named}
    if not given:
        return _repeat(
            space, origin, {key: _where_it_was(space, origin, entry) for key, entry in wanted.items()}, request
        )
    datasets = {key: _among_given(space, origin, key, entry["fingerprint"], given) for key, entry in wanted.items()}
    if all(datasets[key].fingerprint == entry["fingerprint"] for key, entry in wanted.items()):
        return _repeat(space, origin, datasets, request)
    chosen_by = origin.chosen_by or _format_1_choosers(space, origin, datasets[name], name, own)
    share = origin.test if isinstance(origin.test, float) else None
    if origin.format_version == 1:
        space = with_format_1_defaults(space, datasets[name])
    if origin.test in (None, space.settings.evaluation.test) or origin.format_version == 1:
        space = space.with_evaluation(test="auto")
    chosen = Use(datasets[name].target_name or "", tuned=chosen_by, share=share)
    space = space.with_settings(origin=origin.model_copy(update={"chosen_by": chosen_by}))
    return make_plan(space, datasets, request, unrecorded=[chosen])


def _repeat(space: Space, origin: Origin, datasets: dict[str, Dataset], request: ResourceRequest) -> Plan:
    parts, setting = np.array(list(origin.parts or "")), space.settings.evaluation.test
    earlier = Division(np.flatnonzero(parts == "d"), np.flatnonzero(parts == "t"), setting)
    plan = make_plan(space, datasets, request, began_in_format_1=origin.format_version == 1, earlier=earlier)
    if origin.splits != folds_hash(plan.folds) or origin.test not in (None, setting):
        raise InputError(
            f"{space.source} no longer gives the search's splits. Put `seed` and `evaluation` back as they were."
        )
    return plan


def _as_searched(space: Space, origin: Origin, dataset: Dataset, fingerprint: str) -> Dataset | None:
    return dataset.as_it_was({fingerprint}, space.settings.target or origin.target, space.settings.classes)


def _where_it_was(space: Space, origin: Origin, entry: dict[str, str]) -> Dataset:
    path = entry["path"]
    if not Path(path).exists():
        raise InputError(f"{space.source} names no dataset that exists here ({path}). Say where it is with --data.")
    if searched := _as_searched(space, origin, Dataset(path), entry["fingerprint"]):
        return searched
    raise InputError(
        f"{space.source} was chosen on data with fingerprint {entry['fingerprint']}, which no version of {path} has. "
        "Name the dataset to train on with --data. Its test part will hold nobody who chose the config."
    )


def _among_given(space: Space, origin: Origin, name: str, fingerprint: str, given: dict[str, Dataset]) -> Dataset:
    """As it is now. A dataset is known by what it once held, else by its folder's name."""
    descendants = [one for one in given.values() if _as_searched(space, origin, one, fingerprint)]
    candidates = descendants or ([given[name]] if name in given else list(given.values()))
    if not descendants and len(candidates) > 1:
        raise InputError(f"{space.source} was chosen on none of {listing(given)}. Give --data once.")
    dataset = candidates[0]
    if descendants:
        # Its default target may have changed since.
        return dataset.for_target(
            space.settings.target or origin.target or dataset.stored.first["rules"]["target"], space.settings.classes
        )
    return dataset.for_target(space.settings.target or dataset.column_like(origin.target), space.settings.classes)


def _format_1_choosers(space: Space, origin: Origin, dataset: Dataset, name: str, own: dict[str, str]) -> str:
    """Its exports do not list them, so they are worked out from the data that was searched."""
    searched = _as_searched(space, origin, dataset, own["fingerprint"])
    if searched is None and Path(own["path"]).exists():
        searched = _as_searched(space, origin, Dataset(own["path"]), own["fingerprint"])
    if searched is None:
        raise InputError(f"{space.source} does not say who chose it. For other data, export it again from its run.")
    return marks_of(searched, searchable_items(_repeat(space, origin, {name: searched}, ResourceRequest()).folds))
