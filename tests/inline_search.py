"""The real search, less Ray and MLflow: one trial at a time in this process."""

from pathlib import Path

from histotune.search.compute.assignment import Assignment
from histotune.search.logs import quiet_optuna
from histotune.search.planning.plan import make_plan
from histotune.search.record.findings import update_findings
from histotune.search.record.write import open_recorder
from histotune.search.study.driver import Driver
from histotune.spaces.loading import load_space


def search_inline(space, dataset, out, overrides=()):
    """Returns the `Run`."""
    plan = make_plan(load_space(space, overrides), dataset)
    assignment = Assignment.of(plan)
    with quiet_optuna(), open_recorder(Path(out), plan, Path(out).name, None) as recorder:
        driver = Driver(plan, recorder, lambda *news: None)
        while trial := driver.start_next():
            for report in assignment.run_trial(trial.config, trial.block_ends):
                if not driver.receive(trial.number, report):
                    break
        update_findings(recorder.run)
    return recorder.run
