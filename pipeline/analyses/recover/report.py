"""The text of a recovery study."""

from collections.abc import Iterator, Mapping

from catfit.analyses.recover.result import RESAMPLED_GROUP_COUNT, RecoveryResult
from catfit.fitting.findings import describe_sampler
from catfit.fitting.methods.registry import get_method
from catfit.paradigms.registry import describe_shared_design
from catfit.reporting.document import (
    MISSING_CELL,
    Document,
    Table,
    describe_data,
    format_count,
    format_number,
    format_range,
    format_with_error,
    join_names,
)

_TRUTH_SOURCES = {
    "ranges": "uniformly from the ranges searched",
    "fitted": "from each model's fits to the real data",
}


def build_recovery_document(result: RecoveryResult) -> Document:
    """Return the parameters' errors, and both matrices at each sample size."""
    labels = join_names(list(result.studies))
    tables = [_build_parameter_table(result)] if result.parameters else []
    for matrices in result.matrices:
        size = format_count(matrices.participants, "participant")
        tables += [
            _build_matrix(
                f"Confusion, {size}", "data from ↓, fitted best by →", matrices.confusion
            ),
            _build_matrix(
                f"Inversion, {size}", "fitted best by ↓, data from →", matrices.inversion
            ),
        ]
    preposition = "each from" if result.matrices else "from"
    headline = f"{result.data_sets:,} simulated data sets {preposition} {labels}."
    return Document(
        f"Recovery of {labels}",
        [headline, *describe_data(result.data)],
        tables,
        list(_describe_methods(result)),
    )


def _build_parameter_table(result: RecoveryResult) -> Table:
    rows = [
        (
            item.model,
            f"{item.participants:,}",
            item.parameter,
            format_number(item.correlation, "z.2f"),
            format_with_error(item.bias, item.bias_error, "z.3f"),
            format_number(item.rms_error),
            item.coverage.format_percent() if item.coverage else MISSING_CELL,
            format_number(item.unidentified, ".0%"),
        )
        for item in result.parameters
    ]
    header = ("model", "participants", "parameter", "r", "bias", "RMS error")
    note = "Errors are in powers of ten where the range is logarithmic: 0.3 is a factor of 2."
    title = "True against recovered parameters"
    return Table(title, (*header, "coverage", "unidentified"), rows, note).drop_empty_columns()


def _build_matrix(
    title: str, corner: str, rates: Mapping[str, Mapping[str, float | None]]
) -> Table:
    rows = [
        (label, *(format_number(rate, ".0%") for rate in row.values()))
        for label, row in rates.items()
    ]
    return Table(title, (corner, *rates), rows)


def _describe_methods(result: RecoveryResult) -> Iterator[str]:
    study = result.study
    true_ranges = [
        f"{name} ({format_range((low, high)) if high > low else f'{low:g}'})"
        for name, (low, high) in result.given.items()
    ]
    exceptions = f", apart from {join_names(true_ranges)}" if true_ranges else ""
    yield from describe_shared_design(result.studies)
    yield (
        f"True parameters were drawn {_TRUTH_SOURCES[result.truth]}{exceptions}, and drawn again "
        "where they diverged."
    )
    if study.has_individual_fits:
        yield (
            f"A data set is one participant, and the matrices come from {RESAMPLED_GROUP_COUNT:,} "
            "groups that were resampled from those."
        )
    yield f"For each fit: {describe_sampler(study)}"
    yield from get_method(study).describe_recovery(study, result.level)
