"""The text of an efficiency analysis."""

from catfit.analyses.observe.result import ConditionEfficiency, EfficiencyAnalysis, ObserveResult
from catfit.reporting.document import MISSING_CELL, Document, Table, describe_data, format_number


def build_observe_document(result: ObserveResult) -> Document:
    """Return the means by condition, and any ANOVA."""
    settings = result.observer
    dependencies = "; ".join(
        f"{child} on {', '.join(parents)}" for child, parents in settings.parents.items()
    )
    methods = [
        "An ideal observer (Kittur, Holyoak and Hummel, 2006) was given each participant's trials "
        f"in order. It counted the features {', '.join(settings.features)} under a Dirichlet prior "
        f"of {settings.alpha:g}, with "
        f"{f'these dependencies: {dependencies}' if dependencies else 'no dependencies'}.",
        "Before it had seen every category, and on exact ties, it shared its score among the "
        "candidates, which is an assumption.",
        "Efficiency is the observer's trials to criterion over the participant's. The ANOVA uses "
        "type II sums of squares.",
    ]
    if any(row.problem for row in result.participants):
        methods.append("The observer was reset for each problem.")
    if any(effect.epsilon for effect in result.anova):
        methods.append(
            "Factors that vary within participants are repeated measures, and their corrected p "
            "values use the Greenhouse-Geisser estimate of sphericity, ε."
        )
    headline = [
        f"Trials to criterion, beside an ideal observer's: {settings.blocks} blocks of "
        f"{settings.block} trials in a row, each above {settings.above:g} correct.",
        *describe_data(result.data),
    ]
    tables = [build_condition_table(result, "people"), build_anova_table(result)]
    tables = [table for table in tables if table.rows]
    return Document(f"The ideal observer on {result.data.source}", headline, tables, methods)


def build_condition_table(analysis: EfficiencyAnalysis, learner_noun: str) -> Table:
    """Return a row per condition. `learner_noun` is a plural, such as "people"."""
    header = (
        ", ".join(analysis.conditions[0].condition) or "condition",
        f"{learner_noun} at criterion",
        "their trials",
        "with failures",
        "observers censored",
        "observers' trials",
        "efficiency",
        "bounds for everyone",
    )
    rows = list(map(_build_condition_row, analysis.conditions))
    note = "Means ± standard errors. The bounds include participants who have no efficiency."
    return Table(f"The {learner_noun} by condition", header, rows, note)


def build_anova_table(analysis: EfficiencyAnalysis) -> Table:
    """Return a row per measure and effect."""
    rows = [
        (
            effect.measure,
            effect.effect,
            f"{effect.df}, {effect.residual_df}",
            format_number(effect.f, "z.2f"),
            format_number(effect.p, ".2g"),
            format_number(effect.epsilon, ".2f"),
            format_number(effect.corrected_p, ".2g"),
        )
        for effect in analysis.anova
    ]
    header = ("measure", "effect", "df", "F", "p", "ε", "corrected p")
    return Table("ANOVA", header, rows).drop_empty_columns()


def _build_condition_row(condition: ConditionEfficiency) -> tuple[str, ...]:
    is_exact = condition.efficiency.count == condition.participants
    is_exact &= condition.efficiency_low == condition.efficiency_high
    high = "∞" if condition.efficiency_high is None else f"{condition.efficiency_high:.3f}"
    return (
        ", ".join(condition.condition.values()) or "all",
        f"{condition.human_reached.count} of {condition.participants}",
        condition.human_reached.format_mean(),
        condition.human.format_mean(),
        str(condition.censored),
        condition.observer.format_mean(),
        condition.efficiency.format_mean(".3f"),
        MISSING_CELL if is_exact else f"{condition.efficiency_low:.3f} to {high}",
    )
