"""The text of a description."""

from collections.abc import Sequence
from itertools import batched

from catfit.analyses.describe.result import DescriptionResult, Group
from catfit.data.conditions import format_levels
from catfit.models.statistics.description import RESAMPLE_COUNT
from catfit.paradigms.registry import get_paradigm
from catfit.reporting.contrasts import build_contrast_table
from catfit.reporting.document import MISSING_CELL, Document, Table, describe_data, format_number

_CELLS_PER_TABLE, _MAX_TABULATED_CELLS, _MAX_TERMINAL_BLOCKS = 6, 24, 30
_CURVE_COLUMNS = {
    "accuracy_by_block": "accuracy",
    "recorded_accuracy_by_block": "recorded",
    "training_accuracy_by_block": "training",
    "test_accuracy_by_block": "test",
    "response_time_by_block": "response time",
}


def build_document(result: DescriptionResult) -> Document:
    """Return the tables of all trials, then those of any cells and their contrasts."""
    rows = [
        (_label_statistic(result, name), result.format_statistic(name))
        for name in result.statistics
    ]
    header = ("statistic", "human ± standard error")
    tables = [Table("Statistics", header, rows, in_terminal=not result.groups)]
    if overall := result.overall:
        rows = [(name, overall.format_statistic(name)) for name in overall.statistics]
        is_shown = len(rows) > 1 and not result.groups
        tables.append(Table("Means over participants", header, rows, in_terminal=is_shown))
        tables.append(_build_block_table(result, overall))
    if result.groups:
        tables = [*_build_group_tables(result), *tables]
    headline = [f"The {result.study.task} task.", *describe_data(result.data)]
    return Document(result.data.source, headline, tables, _describe_methods(result))


def select_accuracy_names(groups: Sequence[Group]) -> list[str]:
    """Return the one or two statistics that summarise the accuracy of `groups`.

    Where the conditions already separate training from test, only `accuracy` has their contrast.
    """
    is_carried = "accuracy_carried_forward" in groups[0].statistics
    has_both_phases = any(
        None not in map(group.statistics.get, ("accuracy_training", "accuracy_test"))
        for group in groups
    )
    if "accuracy_test" in groups[0].statistics and (has_both_phases or is_carried):
        return ["accuracy_carried_forward" if is_carried else "accuracy_training", "accuracy_test"]
    return ["accuracy_carried_forward" if is_carried else "accuracy"]


def _label_statistic(result: DescriptionResult, name: str) -> str:
    is_marked = name == "accuracy_last_block" and result.last_block_has_test
    return f"{name} (includes test trials)" if is_marked else name


def _build_block_table(result: DescriptionResult, overall: Group) -> Table:
    names = [name for name in _CURVE_COLUMNS if name in overall.curves]
    header = [_CURVE_COLUMNS[name] for name in names]
    if result.is_carried_forward:
        header[0] = "carried forward"
    rows = [
        (
            str(block + 1),
            f"{count:,}",
            *(format_number(overall.curves[name].values[block]) for name in names),
        )
        for block, count in enumerate(overall.participants_by_block)
    ]
    is_shown = (overall.has_attrition or len(names) > 1) and not result.groups
    in_terminal = is_shown and len(rows) <= _MAX_TERMINAL_BLOCKS
    return Table("By block", ("block", "participants", *header), rows, in_terminal=in_terminal)


def _build_group_tables(result: DescriptionResult) -> list[Table]:
    groups, paradigm = result.groups, get_paradigm(result.study)
    accuracy_names = select_accuracy_names(groups)
    task_names = [name for name in paradigm.key_statistics if name in result.statistics][:1]
    other_names = [name for name in ("response_time", *task_names) if name in groups[0].statistics]
    tables = [_build_summary_table(groups, [*accuracy_names, *other_names])]
    for name in (*accuracy_names, *other_names):
        table = build_contrast_table(result.contrasts, name)
        if table.rows:
            tables.append(table._replace(in_terminal=name in accuracy_names))
    if len(groups) <= _MAX_TABULATED_CELLS:
        batches = list(batched(groups, _CELLS_PER_TABLE, strict=False))
        tables += [_build_curve_table(result, batch) for batch in batches]
        tables += [_build_statistics_table(result, batch) for batch in batches]
    return tables


def _build_summary_table(groups: Sequence[Group], names: Sequence[str]) -> Table:
    has_criterion = groups[0].reached_criterion is not None
    counts = ["participants", "reached_criterion"] if has_criterion else ["participants"]
    rows = [
        (
            *group.levels.values(),
            *(f"{getattr(group, name):,}" for name in counts),
            *map(group.format_statistic, names),
        )
        for group in groups
    ]
    note = "Values ± standard errors. --json and the groups table have every statistic."
    return Table("Conditions", (*groups[0].levels, *counts, *names), rows, note)


def _build_curve_table(result: DescriptionResult, groups: Sequence[Group]) -> Table:
    has_test = "test_accuracy_by_block" in groups[0].curves

    def format_block(group: Group, block: int) -> str:
        accuracy = group.curves["accuracy_by_block"].values[block]
        if accuracy is None:
            return MISSING_CELL
        is_test = has_test and group.curves["test_accuracy_by_block"].values[block] is not None
        mark = " test" if is_test and not result.is_carried_forward else ""
        return f"{accuracy:.3f} ({group.participants_by_block[block]:,}){mark}"

    rows = [
        (str(block + 1), *(format_block(group, block) for group in groups))
        for block in range(len(groups[0].participants_by_block))
    ]
    title = ", with criterion performance carried forward" if result.is_carried_forward else ""
    is_shown = any(group.has_attrition for group in groups) and len(groups) == len(result.groups)
    return Table(
        f"Accuracy by block{title}",
        ("block", *(format_levels(group.levels) for group in groups)),
        rows,
        "In parentheses, the participants with recorded trials in the block.",
        in_terminal=is_shown and len(rows) <= _MAX_TERMINAL_BLOCKS,
    )


def _build_statistics_table(result: DescriptionResult, groups: Sequence[Group]) -> Table:
    rows = [
        (_label_statistic(result, name), *(group.format_statistic(name) for group in groups))
        for name in groups[0].statistics
    ]
    header = ("statistic", *(format_levels(group.levels) for group in groups))
    return Table("Statistics by condition", header, rows, in_terminal=False)


def _describe_methods(result: DescriptionResult) -> list[str]:
    bootstrap = (
        f"Standard errors are from {RESAMPLE_COUNT:,} bootstrap resamples of the participants, "
        f"with seed {result.study.seed}."
    )
    methods = [f"Trials are pooled over participants. {bootstrap}"]
    if "push_table" in result.curves:
        methods = [
            "Trials are pooled over participants, and pairs never span a gap or two participants. "
            f"{bootstrap} Deviations are in category widths."
        ]
    if result.overall:
        methods.append(
            f"The means over participants ({', '.join(result.overall.statistics)}) weight each "
            "person equally, and their standard errors are from the jackknife over people."
        )
    if result.groups:
        methods.append(
            "Each condition's standard errors are from the jackknife over people. Contrasts pair "
            "the conditions that share people, and have t intervals with Satterthwaite's degrees "
            "of freedom. Main effects and interactions are unweighted means over the other "
            "columns. The intervals are not corrected for multiple comparisons."
        )
    return methods
