"""The tables of a likelihood fit's cells."""

from collections.abc import Sequence

from catfit.config.cell_names import format_cell
from catfit.fitting.methods.likelihood.cell_result import CellSummary, Quartiles
from catfit.fitting.methods.likelihood.result import LikelihoodResult
from catfit.reporting.contrasts import build_contrast_table
from catfit.reporting.document import Document, Table, format_number

_CONTRASTS_SENTENCE = (
    "Contrasts are differences between cells in the mean of a parameter on the scale searched, "
    "with t intervals over people: Welch's between participants, and paired within them. For "
    "log(NAME), exp(difference) is the ratio of geometric means."
)


def add_cell_tables(document: Document, result: LikelihoodResult) -> Document:
    """Return the `document` of `result` with the tables of any cells after its first table."""
    if not result.groups:
        return document
    names = dict.fromkeys(contrast.statistic for contrast in result.contrasts)
    tables = [
        _build_score_table(result.groups),
        _build_parameter_table(result.groups, list(result.study.ranges)),
        *(build_contrast_table(result.contrasts, name) for name in names),
    ]
    return document._replace(
        tables=[*document.tables[:1], *tables, *document.tables[1:]],
        methods=[*document.methods, *([_CONTRASTS_SENTENCE] if names else [])],
    )


def _build_score_table(cells: Sequence[CellSummary]) -> Table:
    rows = [
        (
            format_cell(cell.levels),
            f"{cell.participants:,}",
            *(
                format_number(value, ",.1f")
                for value in (
                    cell.score.log_likelihood,
                    cell.score.bic,
                    cell.baseline.bic,
                    cell.score.held_out_log_likelihood,
                    cell.baseline.held_out_log_likelihood,
                )
            ),
        )
        for cell in cells
    ]
    scores = ("log likelihood", "BIC", "baseline's BIC", "held-out", "baseline's held-out")
    header = (", ".join(cells[0].levels), "participants", *scores)
    return Table("Scores by cell", header, rows, "Sums over each cell's fits.").drop_empty_columns()


def _build_parameter_table(cells: Sequence[CellSummary], names: Sequence[str]) -> Table:
    has_several_fits = any(len(cell.fit_ids) > 1 for cell in cells)

    def format_quartiles(quartiles: Quartiles) -> tuple[str, ...]:
        iqr_cells = (f"{quartiles.lower:.2g} to {quartiles.upper:.2g}",) if has_several_fits else ()
        return (f"{quartiles.median:.4g}", *iqr_cells)

    rows = [
        (name, format_cell(cell.levels), *format_quartiles(cell.parameters[name]))
        for name in names
        for cell in cells
    ]
    columns = ("median", "interquartile range") if has_several_fits else ("fitted",)
    return Table("Parameters by cell", ("parameter", ", ".join(cells[0].levels), *columns), rows)
