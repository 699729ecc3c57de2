"""The text of a fit to statistics."""

from collections.abc import Iterable, Iterator
from functools import partial

from catfit.config.cell_names import format_cell
from catfit.config.references import find_design_reference, find_sample_reference
from catfit.config.study import Study
from catfit.fitting.findings import describe_sampler
from catfit.fitting.methods.statistics.result import BestFit, FitResult
from catfit.fitting.methods.statistics.selection import REFINEMENT_THRESHOLD, RUNOFF_SIZE
from catfit.fitting.results import Span
from catfit.paradigms.registry import describe_shared_design, get_paradigm
from catfit.reporting.document import (
    MISSING_CELL,
    Document,
    Table,
    describe_data,
    format_number,
    format_range,
    join_names,
)

_CELLS_SENTENCE = (
    "Each cell was simulated on its own participants' whole trial sequences, with separate "
    "replications, and only its trials were scored."
)


def build_fit_document(result: FitResult) -> Document:
    """Return the document of `result`, without any intervals."""
    study, best = result.study, result.best
    methods = [*describe_shared_design({study.label: study}), *describe_target_search(study)]
    if best and best.replications > study.search.report_replications:
        methods.append(
            "Monte Carlo error was large against the tolerances, so the winner was refined and "
            f"measured again on new sets of {best.replications:,} replications."
        )
    return Document(
        f"{study.label} on the {study.task} task",
        [*_build_headline(result), *describe_data(result.data)],
        [table for table in _build_tables(result, best) if table.rows] if best else [],
        methods,
    )


def describe_target_search(study: Study) -> list[str]:
    """Return sentences on the loss and the stages of the search."""
    search, citation = study.search, find_design_reference(study).citation
    return [
        "The loss is the sum over the targets of ((simulated − human) / tolerance)².",
        *([_CELLS_SENTENCE] if study.conditions else []),
        describe_sampler(study),
        f"Each start's candidates shared {search.replications:,} simulated replications. Its "
        f"finalists were ranked on a second set of {search.finalist_replications:,}. The leading "
        f"ones were ranked again on a third set of {search.report_replications:,}. If none had a "
        f"loss under {REFINEMENT_THRESHOLD:g} there, the best of up to {RUNOFF_SIZE} starts were "
        "refined by least squares and ranked with them. The winner's figures come from a further "
        "set of that size. A finalist is acceptable when every target lies within "
        f"{search.acceptable_within:g} tolerances, which is an assumption.",
        *([citation] if citation else []),
    ]


def _build_headline(result: FitResult) -> Iterator[str]:
    study, best, published = result.study, result.best, result.published
    if best:
        yield f"{study.label}: loss {best.loss:.3g} on {best.replications:,} fresh replications."
    if best and published and published.loss is not None:
        yield f"The published parameters have loss {published.loss:.3g} on the same ones."
    undefined_count = result.undefined_candidates
    undefined = f", {undefined_count:,} left a target undefined" if undefined_count else ""
    yield (
        f"Of {result.candidates:,} candidates, {result.runaway_candidates:,} diverged{undefined}. "
        f"{result.acceptable.count} of {result.finalists} finalists are acceptable, from "
        f"{result.acceptable.starts} of {study.search.starts} starts."
    )


def _build_tables(result: FitResult, best: BestFit) -> list[Table]:
    study, paradigm = result.study, get_paradigm(result.study)
    human = result.human.statistics if result.human and result.groups else {}
    undefined_names = {name for name, value in human.items() if value is None}
    unfitted = [
        name
        for name, value in best.statistics.items()
        if name not in study.targets and (value is not None or name not in undefined_names)
    ]
    predictions = [name for name in unfitted if not paradigm.is_control(name)]
    controls = [name for name in unfitted if paradigm.is_control(name)]
    build_table = partial(_build_statistics_table, result, best)
    return [
        _build_cell_table(result),
        build_table("Targets", study.targets, "\n".join(_build_target_notes(result))),
        _build_parameter_table(result, best),
        build_table("Predictions, not fitted", predictions, ""),
        build_table("Controls for individual biases, not fitted", controls, "")._replace(
            in_terminal=not result.groups
        ),
    ]


def _build_cell_table(result: FitResult) -> Table:
    varied_names = result.study.vary or []
    rows = [
        (
            format_cell(cell.levels),
            f"{cell.participants:,}",
            f"{cell.loss:.3g}",
            *(f"{cell.parameters[name]:.4g}" for name in varied_names),
        )
        for cell in result.groups
    ]
    header = (", ".join(result.study.conditions), "participants", "loss", *varied_names)
    return Table("Cells", header, rows, "Below, a name ends with its cell in brackets.")


def _build_target_notes(result: FitResult) -> Iterator[str]:
    reference = find_design_reference(result.study)
    yield (
        "Human: ± the tolerance, or else the bootstrap error. Fitted: simulated, ± its Monte "
        "Carlo standard error."
    )
    yield "Ranges are what was found, neither exhaustive nor intervals."
    if reference.published_statistics:
        yield f"Published: what the paper prints for {reference.published_model or 'its model'}."
    if result.published:
        values = result.published.parameters
        settings = [f"{name} = {value}" for name, value in reference.published_settings.items()]
        settings += [
            f"an assumed {name} of {values[name]:g}"
            for name in reference.assumed_parameters
            if name in values
        ]
        details = f", with {join_names(settings)}" if settings else ""
        yield f"* Not printed there, but simulated here from its parameters{details}."


def _build_statistics_table(
    result: FitResult, best: BestFit, title: str, names: Iterable[str], note: str
) -> Table:
    spans, targets = result.acceptable.statistics, result.study.targets
    rows: list[tuple[str, ...]] = [
        (
            name,
            _format_human_value(result, name),
            _format_published_value(result, name),
            best.format_statistic(name),
            _format_span(spans.get(name), ".3f", mark_unconstrained=name not in targets),
        )
        for name in names
    ]
    header = ("statistic", "human", "published", "fitted", "acceptable fits")
    return Table(title, header, rows, note).drop_empty_columns()


def _build_parameter_table(result: FitResult, best: BestFit) -> Table:
    assumed_names = find_design_reference(result.study).assumed_parameters
    published = result.published.parameters if result.published else {}
    published_options = result.published.options if result.published else {}
    rows: list[tuple[str, ...]] = [
        (
            name,
            format_range(result.study.ranges.get(name)),
            format_number(None if name in assumed_names else published.get(name), "g"),
            f"{value:.4g}",
            _format_span(result.acceptable.parameters.get(name), ".2g", mark_unconstrained=True),
        )
        for name, value in best.parameters.items()
    ]
    rows += [
        (name, "fixed", published_options.get(name, MISSING_CELL), choice, MISSING_CELL)
        for name, choice in best.options.items()
    ]
    header = ("parameter", "searched", "published", "fitted", "acceptable fits")
    return Table("Parameters", header, rows).drop_empty_columns()


def _format_human_value(result: FitResult, name: str) -> str:
    if target := result.study.targets.get(name):
        return f"{target.value:.4g} ±{target.tolerance:.2g}"
    if human := result.human:
        return MISSING_CELL if human.statistics[name] is None else human.format_statistic(name)
    reference = find_sample_reference(result.study)
    return str((reference.human | reference.directions).get(name, MISSING_CELL))


def _format_published_value(result: FitResult, name: str) -> str:
    if name in (published := find_design_reference(result.study).published_statistics):
        return f"{published[name]:g}"
    value = result.published.statistics.get(name) if result.published else None
    return MISSING_CELL if value is None else f"{value:z.3f}*"


def _format_span(span: Span | None, spec: str, mark_unconstrained: bool) -> str:
    if span is None:
        return MISSING_CELL
    mark = " unconstrained" if span.open and mark_unconstrained else ""
    return f"{span.low:z{spec}} to {span.high:z{spec}}{mark}"
