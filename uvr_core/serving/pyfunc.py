"""The MLflow model, logged from this file with one artifact, "bundle". Users' data stays in the online store."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from uvr_core.registry.bundle import Bundle
from uvr_core.serving.ranker import LiveRanker


class UvrModel(PythonModel):
    # MLflow would make a signature of `predict`'s type hints, and convert requests to fit it. LiveRanker checks them.
    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        self._ranker = LiveRanker(Bundle.open(Path(context.artifacts["bundle"])))

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """An answer for each request. They come as the rows of a DataFrame, a list of dicts, or one dict."""
        if isinstance(model_input, pd.DataFrame):
            model_input = model_input.astype(object).where(model_input.notna(), None).to_dict("records")
        rows = [model_input] if isinstance(model_input, dict) else model_input
        return [self._ranker.rank(**_fields(row)) for row in rows]


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    """A table has a null for each field that a row leaves out, and MLflow's server turns values into arrays."""
    plain = {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value for name, value in row.items()
    }
    return {name: value for name, value in plain.items() if value is not None or name == "user_id"}


set_model(UvrModel())
