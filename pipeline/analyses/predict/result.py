"""The result of predicting trials at fixed parameters."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import Field, PrivateAttr

from catfit.config.data import DataReport
from catfit.config.study import Study
from catfit.errors import require_known
from catfit.reporting.results import Result
from catfit.storage.run_layout import TRIAL_PREDICTIONS

if TYPE_CHECKING:
    import pyarrow as pa


class PredictionResult(Result):
    """The totals of a table of predictions, with the settings that produced it.

    Attributes:
        rows: The rows of the table, unscored trials included.
        trials: The scored responses before the held-out blocks.
        log_likelihood: Their summed log probability; None if one of them is impossible.
        held_out_log_likelihood: The same sum over held-out trials; None if there are none.
        rows_after_divergence: The rows without a predicted distribution.
        out: The file that holds the table, if any.
    """

    model: str
    task: str
    parameters: dict[str, float]
    options: dict[str, str]
    rows: int
    trials: int
    held_out_trials: int
    log_likelihood: float | None
    held_out_log_likelihood: float | None
    rows_after_divergence: int
    out: str | None
    data: DataReport = Field(repr=False)
    study: Study = Field(repr=False)
    _build_table: Callable[[], pa.Table] = PrivateAttr()

    def table(self, name: str = TRIAL_PREDICTIONS) -> pa.Table:
        """Return the whole table. If it was streamed to `out`, it is computed again."""
        require_known(name, [TRIAL_PREDICTIONS], "table")
        return self._build_table()
