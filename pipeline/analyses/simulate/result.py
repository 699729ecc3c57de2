"""The result of a simulation."""

from typing import TYPE_CHECKING

from pydantic import Field

from catfit.config.study import Study
from catfit.reporting.results import CommandResult, SimulatedSummary

if TYPE_CHECKING:
    import pyarrow as pa


class SimulationResult(CommandResult, SimulatedSummary):
    """The statistics of one parameter set, with the settings that produced them."""

    model: str
    task: str
    seed: int
    study: Study = Field(repr=False)

    def table(self, name: str = "trials") -> pa.Table:
        """Return the trials behind the statistics, which are simulated again from the same seed.

        Raises:
            InputError: `name` is not "trials", or the model has no trials, or too many.
        """
        return self._build_attached_table(name)
