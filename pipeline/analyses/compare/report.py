"""The text of a comparison of models."""

from itertools import chain, filterfalse

from catfit.analyses.compare.result import ComparisonResult
from catfit.fitting.methods.registry import get_method
from catfit.fitting.results import ComparedModel
from catfit.paradigms.registry import describe_shared_design, get_paradigm
from catfit.reporting.document import (
    MISSING_CELL,
    Document,
    Table,
    describe_data,
    format_number,
    format_with_error,
    join_names,
)


def build_comparison_document(result: ComparisonResult) -> Document:
    """Return one table of scores and statistics, with a column per model."""
    study, method = result.study, get_method(result.study)
    scores = method.build_score_display(study, result)
    header = ("", "human", *(model.model for model in result.models), "no-learning baseline")
    rows = [(label, MISSING_CELL, *cells) for label, *cells in scores.rows]
    rows += [_build_statistic_row(result, name) for name in list_compared_statistics(result)]
    rows = [row + (MISSING_CELL,) * (len(header) - len(row)) for row in rows]
    return Document(
        f"Models compared on the {study.task} task",
        [
            f"{join_names(list(result.studies))}, fitted with equal budgets.",
            *describe_data(result.data),
        ],
        [
            Table("Scores and statistics", header, rows, scores.table_note).drop_empty_columns(),
            *scores.cell_tables,
        ],
        describe_shared_design(result.studies) + method.describe_procedure(study) + scores.methods,
    )


def list_compared_statistics(result: ComparisonResult) -> list[str]:
    """Return the targets, then every other predicted statistic that is not a control."""
    predictions = (model.predicted.statistics for model in result.models if model.predicted)
    names = filterfalse(get_paradigm(result.study).is_control, chain.from_iterable(predictions))
    return list(dict.fromkeys((*result.study.targets, *names)))


def _build_statistic_row(result: ComparisonResult, name: str) -> tuple[str, ...]:
    is_target = name in result.study.targets

    def format_prediction(model: ComparedModel) -> str:
        value = format_number(model.predicted.statistics.get(name) if model.predicted else None)
        span = None if is_target else model.spans.get(name)
        return f"{value} [{span.low:z.3f}, {span.high:z.3f}]" if span else value

    if (human_value := result.human.get(name)) is None:
        human = result.directions.get(name, MISSING_CELL)
    else:
        human = format_with_error(human_value, result.human_errors.get(name), "z.3f")
    return (f"{name}*" if is_target else name, human, *map(format_prediction, result.models))
