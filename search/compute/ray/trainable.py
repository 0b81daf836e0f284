"""What Tune runs on a worker. It imports nothing of the training: that comes with the assignment."""

import gc
import json
import pickle
from typing import TYPE_CHECKING, Any

from ray import tune

if TYPE_CHECKING:
    from ..assignment import Assignment

REPORT = "report"


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], pickled: bytes) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        # It brings torch, among whose objects the collector need not look for cycles.
        gc.disable()
        assignment: Assignment = pickle.loads(pickled)
        gc.freeze()
        gc.enable()
        self._assignment = assignment.on_this_worker(config["slot"]["cpu"], config["slot"]["gpu"])
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._reports = self._assignment.run_trial(**json.loads(new_config["trial"]))
        return True

    def step(self) -> dict[str, Any]:
        return {REPORT: next(self._reports)}
