"""Reading trials straight from Optuna's tables, which are private to it.

Its own reader takes seconds to import, and seconds more for thousands of trials. A test holds the two equal.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from ..trial import State, Trial

TRIAL_ATTRIBUTE = "histotune"
_STATES: dict[str, State] = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed"}
_QUERY = (
    "SELECT state, value_json FROM trials JOIN trial_user_attributes USING (trial_id) WHERE key = ? ORDER BY number"
)


def read_trials(study: Path) -> list[Trial]:
    with closing(sqlite3.connect(f"{study.as_uri()}?mode=rw", uri=True, timeout=60)) as connection:
        rows = connection.execute(_QUERY, [TRIAL_ATTRIBUTE]).fetchall()
    return [_trial(_STATES.get(state), json.loads(fields)) for state, fields in rows]


def _trial(state: State | None, fields: dict[str, Any]) -> Trial:
    """The study's state is written last, so results that came without it do not count."""
    if state is None:
        kept = ("number", "params", "config", "baseline", "lost_workers", "started")
        return Trial(**{name: fields[name] for name in kept})
    return Trial(**fields)
