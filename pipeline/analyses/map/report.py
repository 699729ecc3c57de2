"""The findings and text of a map."""

from collections.abc import Iterator, Mapping, Sequence

from catfit.analyses.map.patterns import FALSE_POSITIVE_RATE, MARGIN_THRESHOLD
from catfit.analyses.map.result import MapResult, ModelMap, PatternExample, PatternFrequency
from catfit.analyses.map.sampling import BLOCK_SIZE, MIN_ACCEPTABLE_REPLICATIONS
from catfit.config.study import Study
from catfit.fitting.uncertainty.density import ISLAND_COUNT
from catfit.paradigms.registry import describe_shared_design
from catfit.reporting.document import (
    MISSING_CELL,
    Document,
    Table,
    describe_data,
    format_number,
    join_names,
)


def iter_map_findings(models: Sequence[ModelMap], has_targets: bool) -> Iterator[str]:
    """Yield the findings of a map."""
    for model in models:
        overall, acceptable = _get_examples(model.overall), _get_examples(model.among_acceptable)
        if names := [name for name in model.overall if name not in overall | acceptable]:
            yield f"{model.model} has no confirmed example of {join_names(names)}."
        if {"push", "opposite"} <= acceptable.keys():
            yield f"Acceptable fits of {model.model} show both push and its opposite."
    if has_targets and (labels := [model.model for model in models if not model.acceptable_draws]):
        yield f"No acceptable fit of {join_names(labels)} was found."
    yield (
        "Proportions depend on the ranges, which are assumptions, and on the replications: a weak "
        "effect stays undecided, and a weak push counts as no_push. Chance alone shows any other "
        f"pattern in about {FALSE_POSITIVE_RATE:.1%} of candidates."
    )


def build_map_document(result: MapResult) -> Document:
    """Return the patterns, and each model's frequencies and examples."""
    tables = [Table("Patterns", ("pattern", "condition"), list(result.patterns.items()))]
    for model in result.models:
        tables += [
            _build_frequency_table(model),
            _build_example_table(f"{model.model}: examples", model.overall),
            _build_example_table(f"{model.model}: acceptable examples", model.among_acceptable),
        ]
    labels = join_names(list(result.studies))
    return Document(
        f"What models can do on the {result.study.task} task",
        [
            f"{result.candidates:,} simulated candidates each of {labels}.",
            *describe_data(result.data),
        ],
        [table for table in tables if table.rows],
        [*describe_shared_design(result.studies), *_describe_sampling(result.study)],
    )


def _describe_sampling(study: Study) -> Iterator[str]:
    search = study.search
    yield (
        f"Candidates came from scrambled Sobol sequences in blocks of {BLOCK_SIZE}, uniformly over "
        f"each range on the scale searched, with seed {study.seed}. Each block had "
        f"{search.replications:,} separate replications. A pattern is shown when each of its "
        f"conditions holds by over {MARGIN_THRESHOLD:.2f} Monte Carlo standard errors. Proportions "
        "have 95% Wilson intervals that allow for differences between blocks. Each example showed "
        f"its pattern again on {search.finalist_replications:,} fresh replications."
    )
    if study.targets:
        yield (
            f"Fits within {search.acceptable_within:g} tolerances of every target were sampled by "
            f"sequential Monte Carlo in {ISLAND_COUNT} islands, and judged on "
            f"{max(MIN_ACCEPTABLE_REPLICATIONS, search.replications):,} fresh replications."
        )


def _get_examples(frequencies: Mapping[str, PatternFrequency]) -> dict[str, PatternExample]:
    return {name: frequency.example for name, frequency in frequencies.items() if frequency.example}


def _build_frequency_table(model: ModelMap) -> Table:
    def format_frequency(frequency: PatternFrequency | None) -> tuple[str, str]:
        if not frequency:
            return MISSING_CELL, MISSING_CELL
        return frequency.shown.format_percent(), format_number(frequency.undecided, ".1%")

    rows = [
        (name, *format_frequency(frequency), *format_frequency(model.among_acceptable.get(name)))
        for name, frequency in model.overall.items()
    ]
    rows.append(("diverged", model.runaway.format_percent(), MISSING_CELL, *format_frequency(None)))
    header = ("pattern", "of the whole range", "undecided", "of acceptable fits", "undecided")
    note = (
        f"{model.acceptable_candidates:,} of the uniform candidates looked acceptable. The "
        f"proportions of acceptable fits come from {model.acceptable_draws:,} further ones."
    )
    table = Table(model.model, header, rows, note if model.acceptable_draws else "")
    return table.drop_empty_columns()


def _build_example_table(title: str, frequencies: Mapping[str, PatternFrequency]) -> Table:
    examples = _get_examples(frequencies)
    rows = [
        (
            name,
            ", ".join(f"{key} {format_number(value)}" for key, value in example.statistics.items()),
            format_number(example.loss, ".3g"),
            *(f"{value:.3g}" for value in example.parameters.values()),
        )
        for name, example in examples.items()
    ]
    parameter_names = next((example.parameters for example in examples.values()), {})
    header = ("pattern", "statistics", "loss", *parameter_names)
    return Table(title, header, rows, in_terminal=False).drop_empty_columns()
