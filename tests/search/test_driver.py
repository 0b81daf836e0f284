import json
from contextlib import contextmanager

import numpy as np
import optuna
import pytest
from commands import search_locally

from histotune.data_io.errors import InputError
from histotune.models.task import Progress
from histotune.search import SearchFailed, export, status
from histotune.search.compute.assignment import Failure
from histotune.search.compute.local import LocalExecutor
from histotune.search.final.ensemble import Refit
from histotune.search.final.plans import checked_rerun_plan
from histotune.search.planning.plan import make_plan
from histotune.search.planning.resources import ResourceRequest
from histotune.search.record.read import Run
from histotune.search.record.refresh import refresh_findings
from histotune.search.record.write import open_recorder
from histotune.search.study.driver import Driver
from histotune.spaces import load_space


@contextmanager
def driving(space, dataset, out):
    plan = make_plan(load_space(space), dataset)
    with open_recorder(out, plan, out.name, None) as recorder:
        yield Driver(plan, recorder, lambda *news: None), plan


def outcomes(run):
    return [(trial.params, trial.state, run.predictions(trial.number).logits.tolist()) for trial in run.trials()]


def test_the_baseline_is_first_and_the_record_opens_in_optuna(space, bags, tmp_path):
    space["augmentation"] = {"name": "noise"}
    run = search_locally(space, bags, tmp_path / "odd name?#%41")
    trials = run.trials()
    assert (trials[0].baseline, trials[0].state, trials[0].config["augmentation"]) == (True, "complete", [])
    (run.path / "study.db").rename(tmp_path / "study.db")
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path / 'study.db'}")
    assert [trial.params for trial in study.trials] == [trial.params for trial in trials]
    assert [trial.user_attrs["histotune"]["config"] for trial in study.trials] == [trial.config for trial in trials]
    assert [trial.state.name.lower() for trial in study.trials] == [trial.state for trial in trials]
    assert study.best_value == max(trial.metrics["auc"] for trial in trials if trial.state == "complete")


def test_an_extended_search_equals_one_that_never_stopped(space, bags, tmp_path):
    search_locally(space, bags, tmp_path / "resumed", ["trials=11"])
    resumed = search_locally(space, bags, tmp_path / "resumed", ["trials=14"])
    assert outcomes(resumed) == outcomes(search_locally(space, bags, tmp_path / "whole", ["trials=14"]))


def test_the_labels_of_a_test_part_change_nothing(space, make_bags, tmp_path):
    def parts(patient):
        return ("test" if patient >= 24 else "train",)

    changed = make_bags(parts=parts, relabel=lambda patient, label: 0 if patient >= 24 else label)
    runs = [
        search_locally(space, dataset, tmp_path / str(number), ["trials=14"])
        for number, dataset in enumerate([make_bags(parts=parts), changed])
    ]
    assert runs[0].description.fingerprint != runs[1].description.fingerprint
    assert outcomes(runs[0]) == outcomes(runs[1])
    assert runs[0].findings() == runs[1].findings()


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_no_config_is_trained_twice(sampler, space, bags, tmp_path):
    space["model"] = {"query": {"choice": ["mlp", "linear"]}, "instance_weight": {"choice": [0.5, 1]}}
    space["training"] = {"epochs": 1}
    trials = search_locally(space | {"sampler": sampler, "trials": 50}, bags, tmp_path / "run").trials()
    assert len(trials) == len({json.dumps(trial.config) for trial in trials}) == 3


def test_a_changed_space_or_dataset_is_refused_by_name(space, bags, make_bags, tmp_path):
    before = outcomes(search_locally(space, bags, tmp_path / "run", ["trials=2"]))
    with pytest.raises(InputError, match=r"training\.epochs was 2 and is now 3"):
        search_locally(space, bags, tmp_path / "run", ["training.epochs=3"])
    with pytest.raises(InputError, match="the dataset was"):
        search_locally(space, make_bags(seed=1), tmp_path / "run")
    assert outcomes(Run(tmp_path / "run")) == before


def test_a_second_driver_a_foreign_folder_and_a_newer_format_are_refused(space, bags, tmp_path):
    with driving(space, bags, tmp_path / "run"), pytest.raises(InputError, match="Another search"):
        search_locally(space, bags, tmp_path / "run")
    with pytest.raises(InputError, match="not a run"):
        search_locally(space, bags, tmp_path)
    (tmp_path / "run/run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        status(tmp_path / "run")


def test_a_diverging_trial_is_recorded_and_the_search_goes_on(space, bags, tmp_path):
    space["training"]["learning_rate"] = {"choice": [1e38, 1e-2]}
    trials = search_locally(space | {"sampler": "grid", "pruning": False}, bags, tmp_path / "run").trials()
    assert [trial.state for trial in trials] == ["complete", "failed", "complete"]
    assert "Diverged" in trials[1].cause
    with pytest.raises(InputError, match="failed"):
        export(tmp_path / "run", tmp_path / "best.yaml", trial=1)


def test_a_search_whose_first_trials_all_fail_stops_and_says_why(space, bags, tmp_path):
    with driving(space | {"trials": 50}, bags, tmp_path / "run") as (driver, _):
        for _ in range(4):
            driver.receive(driver.start_next().number, Failure("MemoryError: no room"))
        with pytest.raises(SearchFailed, match="5 x MemoryError: no room"):
            driver.receive(driver.start_next().number, Failure("MemoryError: no room"))


def test_a_trial_that_kills_its_worker_three_times_is_failed(space, bags, tmp_path):
    for _ in range(3):
        with driving(space, bags, tmp_path / "run") as (driver, _):
            assert driver.start_next().number == 0
            driver.worker_lost(0)
    (trial,) = Run(tmp_path / "run").trials()
    assert (trial.state, "died 3 times" in trial.cause) == ("failed", True)


def test_a_failed_write_leaves_the_trial_resumable(space, bags, tmp_path):
    run = search_locally(space, bags, tmp_path / "run", ["trials=1"])
    run.predictions_path(1).mkdir()
    with pytest.raises(IsADirectoryError):
        search_locally(space, bags, run.path)
    assert [trial.state for trial in run.trials()] == ["complete", "running"]
    run.predictions_path(1).rmdir()
    assert outcomes(search_locally(space, bags, run.path)) == outcomes(search_locally(space, bags, tmp_path / "whole"))


def test_a_long_trial_that_is_clearly_behind_is_pruned_and_never_ranked(space, make_bags, tmp_path):
    dataset = make_bags(90)
    space |= {"evaluation": {"splits": 1, "validation": 0.5}, "trials": 5}
    with driving(space, dataset, tmp_path / "run") as (driver, plan):
        right = np.eye(2, dtype=np.float32)[dataset.labels[plan.folds[0].validation]]
        for mistakes in (4, 4, 4, 5, 22):
            number = driver.start_next().number
            logits = np.concatenate([1 - right[:mistakes], right[mistakes:]])
            for fraction in (0.1, 0.5, 1):
                if not driver.receive(number, [Progress(0, fraction, logits)]):
                    break
    result = status(tmp_path / "run")
    assert [(trial.state, trial.work) for trial in result.trials] == [("complete", 1)] * 4 + [("pruned", 0.5)]
    assert [trial.number for trial in result.leaders(10)] == [0, 1, 2, 3]


def test_each_overlapping_fold_picks_its_winner_on_its_own_validation_part(space, make_bags, tmp_path):
    sides = ["test", "validation", "train"]
    dataset = make_bags(parts=lambda patient: tuple(sides[(patient // 10 + k) % 3] for k in range(2)))
    with driving(space | {"evaluation": {}, "trials": 2, "pruning": False}, dataset, tmp_path / "run") as (
        driver,
        plan,
    ):
        right = [np.eye(2, dtype=np.float32)[dataset.labels[fold.validation]] for fold in plan.folds]
        for good_fold in (1, 0):
            block = [Progress(k, 1, right[k] if k == good_fold else -right[k]) for k in range(2)]
            driver.receive(driver.start_next().number, block)
    export(tmp_path / "run", tmp_path / "best.yaml")
    refit = Refit(checked_rerun_plan(load_space(tmp_path / "best.yaml"), dataset, ResourceRequest()), 1)
    tested = [job.config for job in refit.jobs(LocalExecutor()) if len(job.also_predict)]
    assert tested == [driver.trials[1].config, driver.trials[0].config]
    assert "folds overlap" in refit.notes[0]


def test_an_edited_export_is_kept_and_no_longer_stands_for_its_trial(space, bags, tmp_path):
    run, best = search_locally(space, bags, tmp_path / "run", ["trials=2"]), tmp_path / "best.yaml"
    for _ in range(2):
        export(run.path, best)
    assert Refit(checked_rerun_plan(load_space(best), bags, ResourceRequest()), 1).notes == []
    best.write_text(best.read_text().replace("epochs: 2", "epochs: 7"))
    with pytest.raises(InputError, match="unedited"):
        export(run.path, best)
    refit = Refit(checked_rerun_plan(load_space(best), bags, ResourceRequest()), 1)
    assert (refit.origin, "edited" in refit.notes[0]) == (None, True)


def test_a_dataset_that_vanishes_costs_no_trial(space, make_bags, tmp_path):
    dataset = make_bags(seed=2)
    with pytest.raises(SearchFailed, match="resume"):
        search_locally(space, dataset, tmp_path / "run", on_update=lambda _: dataset.path.rename(tmp_path / "gone"))
    assert [trial.state for trial in Run(tmp_path / "run").trials()] == ["running"]


def test_a_search_that_was_cut_short_still_warns_of_sites_and_of_its_estimate(space, make_bags, tmp_path):
    dataset = make_bags(site=lambda patient: str(patient % 6))

    def interrupt(update):
        if update.finished == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search_locally(space, dataset, tmp_path / "run", ["evaluation.nested=2"], on_update=interrupt)
    refresh_findings(Run(tmp_path / "run"))
    result = status(tmp_path / "run")
    assert "may not hold at a new hospital" in " ".join(result.verdict)
    assert "not yet the nested estimate" in result.notes[0]
