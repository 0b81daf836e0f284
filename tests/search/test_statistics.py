from dataclasses import replace

import numpy as np
import pytest

from histotune.search.planning.plan import make_plan
from histotune.search.planning.sites import site_auc
from histotune.search.planning.splits import blocks
from histotune.search.stats.estimate import Replay, ece_floor, indistinguishable
from histotune.search.stats.intervals import scores_with_intervals
from histotune.search.stats.predictions import Cases, Predictions
from histotune.search.stats.scoring import Scoring
from histotune.search.stats.selection import pareto_front, winner
from histotune.search.study.racing import Pruner
from histotune.search.trial import ONE_CLASS, Trial
from histotune.spaces import load_space


def simulated(skill, random, patients=40, splits=10, sharpness=1.0):
    """A config's cases. Its luck with a patient stays with it from split to split, as a real config's does."""
    labels, luck = np.arange(patients) % 2, random.normal(size=patients)
    held_out = np.arange(splits * patients // 5) % patients
    margin = (2 * labels[held_out] - 1) * (skill + luck[held_out] + 0.3 * random.normal(size=len(held_out)))
    positive = 1 / (1 + np.exp(-sharpness * margin))
    split = np.repeat(np.arange(splits), patients // 5)
    return Cases(split, held_out, labels[held_out], np.stack([1 - positive, positive], axis=1))


def finished(number, cases, state="complete"):
    metrics = cases.summary(["accuracy", "auc", "ece", "brier"]).metrics
    splits = len(set(cases.splits))
    return Trial(number, {}, {}, number == 0, state, metrics, splits=splits, work=splits)


def race(all_cases, metric="accuracy"):
    """Trials as the real pruner leaves them, and their stored cases."""
    stored, trials = {}, []
    pruner = Pruner([metric], [], stored.get)
    for number, cases in enumerate(all_cases):
        prefixes = (cases.where(cases.splits < end) for end in blocks(10)[:-1])
        stopped_at = next((prefix for prefix in prefixes if pruner.after_block(prefix)), None)
        stored[number] = stopped_at or cases
        trials.append(finished(number, stored[number], "pruned" if stopped_at else "complete"))
        pruner.admit(trials[-1])
    return trials, stored


@pytest.mark.parametrize("metric", ["accuracy", "auc"])
def test_among_worthless_configs_the_winner_looks_good_and_the_estimate_does_not(metric):
    best, estimates, claims = [], [], 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        trials, stored = race([simulated(0, random) for _ in range(25)], metric)
        replay = Replay(trials, [metric], stored.get)
        best.append(winner(trials, [metric]).metrics[metric])
        estimates.append(replay.estimate().value)
        claims += replay.against_baseline().better
    assert np.mean(best) > 0.6
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.04)
    assert claims <= 2


def test_a_real_gain_is_found_and_only_the_equally_good_tie_with_the_winner():
    random = np.random.default_rng(0)
    stored = [simulated(skill, random, patients=200) for skill in (0, 1.5, 1.5, 0.3)]
    trials = [finished(number, cases) for number, cases in enumerate(stored)]
    replay, best = Replay(trials, ["accuracy"], stored.__getitem__), winner(trials, ["accuracy"])
    assert replay.against_baseline().better
    assert replay.estimate().low < 0.925 < replay.estimate().high
    assert indistinguishable(best, trials, "accuracy", stored.__getitem__) == [3 - best.number]


def test_racing_stops_the_poor_and_lets_the_better_finish():
    random = np.random.default_rng(0)
    trials, _ = race([simulated(skill, random, patients=200) for skill in (1, 0, 2, 1)])
    assert [trial.state for trial in trials] == ["complete", "pruned", "complete", "pruned"]


def test_with_two_objectives_racing_spares_a_trial_that_leads_on_one():
    random = np.random.default_rng(0)
    leader = simulated(1.5, random, patients=2000, sharpness=1)
    pruner = Pruner(["accuracy", "ece"], [finished(0, leader)], lambda number: leader)
    calibrated, worse = (simulated(1, random, patients=2000, sharpness=sharpness) for sharpness in (2, 0.1))
    assert pruner.after_block(calibrated.where(calibrated.splits < 6)) is None
    assert "behind trial 0" in pruner.after_block(worse.where(worse.splits < 6)).cause


def test_a_constant_predictor_never_wins_on_ece():
    scores = [(0.90, 0.10), (0.895, 0.04), (0.55, 0.01), (0.5, 0.0), (0.8, 0.2)]
    trials = [
        Trial(number, {}, {}, state="complete", metrics={"accuracy": accuracy, "ece": ece, "brier": 0.1})
        for number, (accuracy, ece) in enumerate(scores)
    ]
    trials[3].flags = [ONE_CLASS]
    assert winner(trials, ["accuracy", "ece"]).number == winner(trials, ["ece", "accuracy"]).number == 1
    assert winner(trials, ["ece"]).number == 2
    trials[3].metrics["auc"] = 0.99
    assert winner(trials, ["auc"]).number == 3
    assert [trial.number for trial in pareto_front(trials, ["accuracy", "ece"])] == [0, 1, 2]


def test_one_class_is_flagged_even_if_splits_disagree_on_which():
    probabilities = np.repeat([[0.9, 0.1], [0.1, 0.9]], 2, axis=0)
    assert Cases(np.array([0, 0, 1, 1]), np.arange(4), np.array([0, 1, 0, 1]), probabilities).predicts_one_class
    assert not simulated(1, np.random.default_rng(0)).predicts_one_class


def test_scoring_by_patient_averages_a_patients_slides():
    logits = np.log(np.array([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]], dtype=np.float32))
    predictions = Predictions.gather([(0, np.arange(3), logits)])
    by_slide, by_patient = (Scoring(np.array([0, 0, 1]), np.array([0, 0, 1]), by) for by in (False, True))
    assert by_slide.cases(predictions).summary().metrics["accuracy"] == pytest.approx(2 / 3)
    np.testing.assert_allclose(by_patient.cases(predictions).probabilities, [[0.6, 0.4], [0.2, 0.8]], rtol=1e-6)


def test_a_perfect_score_on_few_patients_keeps_a_wide_interval():
    _, intervals = scores_with_intervals(simulated(9, np.random.default_rng(0), patients=10), ["accuracy"])
    assert intervals["accuracy"] == pytest.approx((0.722, 1), abs=1e-3)


def test_a_rare_class_widens_the_intervals_that_rest_on_it():
    labels = (np.arange(100) < 4).astype(int)
    _, intervals = scores_with_intervals(Cases(0 * labels, np.arange(100), labels, 0.1 + 0.8 * np.eye(2)[labels]))
    lows = {name: intervals[name][0] for name in ("sensitivity", "specificity", "auc", "accuracy")}
    assert lows == pytest.approx({"sensitivity": 0.51, "specificity": 0.962, "auc": 0.8, "accuracy": 0.963}, abs=1e-3)


def test_the_ece_floor_falls_with_the_number_of_patients():
    few, many = (ece_floor(simulated(1, np.random.default_rng(0), patients)) for patients in (40, 4000))
    assert 0.08 < few < 0.2
    assert many < few / 5


@pytest.mark.parametrize(("sites", "confounded"), [(6, True), (5, False), (60, False)])
def test_sites_are_flagged_only_where_they_predict_the_label(make_bags, sites, confounded):
    plan = make_plan(load_space({}), make_bags(60, site=lambda patient: str(patient % sites)))
    assert bool(site_auc(plan)) == confounded


@pytest.mark.parametrize("objectives", [["accuracy"], ["accuracy", "ece"]])
def test_on_the_cohort_as_it_is_the_replay_picks_the_searchs_winner(objectives):
    for seed in range(10):
        random = np.random.default_rng(seed)
        # Few patients, so that trials often tie and the later objective or the Brier score decides.
        stored = [simulated(2, random, patients=10, sharpness=random.uniform(0.5, 3)) for _ in range(12)]
        trials = [finished(number, cases) for number, cases in enumerate(stored)]
        picks = Replay(trials, objectives, stored.__getitem__).picks(np.ones((1, 10)))
        assert picks.tolist() == [winner(trials, objectives).number]


def test_a_patients_label_has_no_part_in_their_own_recalibration(make_bags):
    plan, random = make_plan(load_space({"evaluation": {"splits": 7}}), make_bags(slides=2)), np.random.default_rng(0)
    parts = [(k, fold.validation, random.normal(size=(len(fold.validation), 2))) for k, fold in enumerate(plan.folds)]
    predictions, is_changed = Predictions.gather(parts), plan.scoring.patients == 0
    changed = replace(plan.scoring, labels=plan.scoring.labels ^ is_changed)
    before, after = (scoring.cross_fitted(predictions).recalibrated for scoring in (plan.scoring, changed))
    own = is_changed[predictions.items]
    np.testing.assert_array_equal(before[own], after[own])
    assert not np.allclose(before[~own], after[~own])
