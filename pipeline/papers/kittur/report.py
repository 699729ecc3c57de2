"""The text of the reproduction of Kittur, Holyoak and Hummel."""

from catfit.analyses.observe.report import build_anova_table, build_condition_table
from catfit.analyses.observe.result import EfficiencyAnalysis, MeanEstimate
from catfit.config.references import load_built_in_references
from catfit.config.study import Reference
from catfit.papers.kittur.result import KitturResult
from catfit.reporting.document import MISSING_CELL, Document, Table
from catfit.reporting.results import SimulatedSummary

# What the paper reports, by measure and effect.
_PUBLISHED_ANOVA = {
    ("trials to criterion", "type"): "p = .032",
    ("trials to criterion", "structure"): "F = 9.83",
    ("trials to criterion", "type × structure"): "significant",
    ("log efficiency", "type × structure"): "F = 3.93",
}


def build_kittur_document(result: KitturResult) -> Document:
    """Return the observer's trials, the bounded observer's fit, and the simulated analysis."""
    experiment, reference = result.experiment, load_built_in_references()["kittur"].reference
    means = ", ".join(
        f"{trials.mean:.0f} in {condition.replace('_', ' ')}"
        for condition, trials in result.observer.items()
    )
    headline = [
        "The ideal observer's trials to criterion in the paper's four conditions.",
        f"With blocks of {experiment.block} and {experiment.levels} levels, both assumed: {means}.",
    ]
    tables = [
        _build_observer_table(result),
        _build_target_table(result.fitted, reference),
        build_condition_table(result.simulated_learners, "simulated learners"),
        _build_simulated_anova_table(result.simulated_learners),
    ]
    methods = [
        "Stimuli were generated from the description in Kittur, Holyoak and Hummel (2006), whose "
        "trials and means are not available. The featural stimuli are an assumption.",
        f"The criterion is {experiment.blocks} blocks in a row above {experiment.above:g}, within "
        f"{experiment.trials} trials. The bounded observer was fitted as the run in the directory "
        f"fit describes. {reference.participants} learners per condition were then simulated from "
        f"it with seed {result.seed}, and analysed as catfit observe analyses people.",
    ]
    return Document("Kittur, Holyoak and Hummel (2006), simulated", headline, tables, methods)


def _build_observer_table(result: KitturResult) -> Table:
    return Table(
        "The ideal observer's trials to criterion",
        ("block", "levels", *(condition.replace("_", ", ") for condition in result.observer)),
        [
            (str(row.block), str(row.levels), *map(MeanEstimate.format_mean, row.trials.values()))
            for row in result.sensitivity
        ],
        f"Means ± standard errors over {result.orders:,} simulated orders. The paper gives neither "
        "the block size nor the levels, and prints no means to compare these with.",
    )


def _build_target_table(fitted: SimulatedSummary, reference: Reference) -> Table:
    parameters = ", ".join(f"{name} {value:.3g}" for name, value in fitted.parameters.items())
    return Table(
        "The bounded observer against the paper's results",
        ("statistic", "paper", "simulated"),
        [
            (name, f"{target.value:g}", fitted.format_statistic(name))
            for name, target in reference.default_targets.items()
        ],
        f"Fitted to these very values, with {parameters}.",
    )


def _build_simulated_anova_table(learners: EfficiencyAnalysis) -> Table:
    anova = build_anova_table(learners)
    return Table(
        "ANOVA on the simulated learners",
        (*anova.header, "the paper's people"),
        [(*row, _PUBLISHED_ANOVA.get((row[0], row[1]), MISSING_CELL)) for row in anova.rows],
        "One simulated experiment. Its F values vary widely with the seed, and replicate nothing.",
    )
