"""The frozen model as an MLflow model. MLflow imports this module to load it, so nothing is pickled."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data_io.errors import InputError
from ..data_io.writer import Item, write_dataset
from .inference.model import FrozenModel
from .inference.predict import predict_rows
from .stats.predictions import as_probabilities


class _Pyfunc:
    def __init__(self, model: FrozenModel) -> None:
        self._model = model

    def predict(self, model_input: str | Path | Sequence[NDArray[Any]], params: Any = None) -> Any:
        """Takes a path, as `histotune predict` does, or a list of arrays: one per bag or image."""
        try:
            return self._table(model_input)
        except InputError as error:
            if any(" --" in problem for problem in error.problems):
                raise InputError(*error.problems, "MLflow takes no such options. Use `histotune predict`.") from None
            raise

    def _table(self, model_input: str | Path | Sequence[NDArray[Any]]) -> Any:
        import pandas as pd

        if isinstance(model_input, str | Path):
            return pd.DataFrame(predict_rows(self._model, model_input))
        items = [Item(str(number), str(number), None, self._checked(array)) for number, array in enumerate(model_input)]
        with tempfile.TemporaryDirectory() as scratch:
            # Whoever passes arrays has made each bag, so none is a patient's by our guess.
            dataset = write_dataset(
                Path(scratch, "input"), self._model.kind, items, provenance={"patients_known": True}
            )
            probabilities, card = as_probabilities(self._model.logits(dataset)), self._model.card
        return pd.DataFrame(card.columns(probabilities))

    def _checked(self, given: NDArray[Any]) -> NDArray[Any]:
        array = np.asarray(given)
        if self._model.kind == "bags":
            if array.ndim != 2 or not array.size or not np.isfinite(array).all():
                raise InputError("Give a list of bags, each a finite array of shape (instances, features).")
            return array.astype(np.float32)
        if array.dtype != np.uint8 or array.ndim < 2 or np.atleast_3d(array).shape[2:] not in ((1,), (3,)):
            raise InputError(
                "Give a list of images, each a uint8 array of shape (height, width) or (height, width, 3)."
            )
        return np.atleast_3d(array)


def _load_pyfunc(path: str) -> _Pyfunc:
    return _Pyfunc(FrozenModel.load(path))
