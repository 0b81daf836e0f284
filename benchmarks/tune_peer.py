"""Tune with `OptunaSearch` and `MLflowLoggerCallback`, as a user would set it up.

Ray's and MLflow's defaults contact outside addresses, so both are started as histotune starts them.
"""

import os
from unittest import mock

from histotune.search.compute.ray.session import ray_session
from histotune.search.tracking.store import MlflowStore


def tune_search(function, data, space, folder, trials, *, splits=None, callbacks=(), at_once=None, **sampling):
    """Maximise the `score` that `function(config, data)` reports.

    Giving `splits` tunes the set-up: reused actors, no file loggers, and ASHA over a report after each split.
    """
    with ray_session(), mock.patch.dict(os.environ, TUNE_DISABLE_AUTO_CALLBACK_LOGGERS=str(int(bool(splits)))):
        import ray
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        store, options = MlflowStore(None, folder), {"max_concurrent_trials": at_once}
        store.client.create_experiment("peer", (folder / "artifacts").as_uri())
        if splits:
            options = {
                "reuse_actors": True,
                "max_concurrent_trials": int(ray.cluster_resources()["CPU"]),
                "scheduler": ASHAScheduler(max_t=splits, grace_period=2, reduction_factor=3),
            }
        searcher = OptunaSearch(space, "score", "max", **sampling)
        callbacks = [MLflowLoggerCallback(store.uri, experiment_name="peer"), *callbacks]
        results = tune.Tuner(
            tune.with_parameters(function, data=data),
            tune_config=tune.TuneConfig("max", "score", searcher, num_samples=trials, **options),
            run_config=tune.RunConfig(storage_path=str(folder), verbose=0, callbacks=callbacks),
        ).fit()
    if results.errors:
        raise results.errors[0]
