"""Factorial ANOVAs whose factors vary between participants, within them, or both."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from catfit.analyses.observe.result import AnovaEffect
from catfit.models.core.estimates import Array
from catfit.reporting.results import to_json_value

MAX_ANOVA_CELLS = 200
_ROUNDING_TOLERANCE = 1e-20  # a residual sum of squares below this proportion of the total is 0

type Codes = NDArray[np.intp]


def run_anova(
    measure: str, values: Array, participants: Sequence[str], factors: Mapping[str, Sequence[str]]
) -> list[AnovaEffect]:
    """Return the effects, with type II sums of squares; none if the design cannot be tested.

    A factor is within participants if it varies for any of them. A participant's values in one
    cell are averaged, and a participant without a value in every within-participant cell is
    excluded.

    Args:
        measure: The name of `values`.
        values: Shape (observations,), with NaN where there is no value.
        participants: The participant of each observation.
        factors: By factor, the level of each observation.
    """
    person = np.unique(participants, return_inverse=True)[1]
    first_indices = np.unique(person, return_index=True)[1]
    all_codes = {name: np.unique(factors[name], return_inverse=True)[1] for name in factors}
    codes = {name: levels for name, levels in all_codes.items() if levels.any()}
    level_counts = {name: int(levels.max()) + 1 for name, levels in codes.items()}
    if not 2 <= math.prod(level_counts.values()) <= MAX_ANOVA_CELLS:
        return []
    within = [name for name in codes if (codes[name] != codes[name][first_indices][person]).any()]
    means = _compute_cell_means(values, [person, *(codes[name] for name in within)])
    is_complete = np.isfinite(means).all(axis=1)
    means = means[is_complete]
    between = {
        name: codes[name][first_indices][is_complete] for name in codes if name not in within
    }
    group_count = math.prod(level_counts[name] for name in between)
    if len(means) <= group_count or (
        between and len(set(zip(*between.values(), strict=True))) < group_count
    ):
        return []

    effects, min_residual_ss = [], _ROUNDING_TOLERANCE * float(np.square(means).sum())
    for term in (term for size in range(len(within) + 1) for term in combinations(within, size)):
        contrasts: NDArray[np.floating] = np.ones((1, 1))
        for name in within:
            contrasts = np.kron(contrasts, _build_contrasts(level_counts[name], name in term))
        scores = means @ contrasts
        for names, fields in _test_stratum(scores, between, bool(term), min_residual_ss):
            label = " × ".join(name for name in codes if name in (*names, *term))
            participant_count = len(means) if within else None
            effects.append(
                AnovaEffect(measure=measure, effect=label, participants=participant_count, **fields)
            )
    return effects


def _compute_cell_means(values: Array, codes: Sequence[Codes]) -> Array:
    """Return shape (levels of `codes[0]`, cells of the others), with NaN for an empty cell."""
    shape, is_defined = [int(levels.max()) + 1 for levels in codes], np.isfinite(values)
    cells = np.ravel_multi_index(codes, shape)[is_defined]
    counts = np.bincount(cells, minlength=math.prod(shape))
    sums = np.bincount(cells, values[is_defined], len(counts))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan).reshape(shape[0], -1)


def _build_contrasts(level_count: int, is_tested: bool) -> Array:
    """Return orthonormal columns: the contrasts of a tested factor, or else its scaled mean."""
    from scipy.linalg import helmert  # slow to import

    basis: Array = helmert(level_count, full=True).T
    return basis[:, 1:] if is_tested else basis[:, :1]


def _test_stratum(
    scores: Array, between: Mapping[str, Codes], is_within: bool, min_residual_ss: float
) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Yield the between-participant factors and the test of each effect with one error term.

    Args:
        scores: The contrasts of one within-participant term; shape (participants, contrasts).
        between: By factor, each participant's level.
        is_within: Whether `scores` are contrasts rather than means, so that their mean is tested.
        min_residual_ss: Up to this residual sum of squares, there is no test.
    """
    import pandas as pd
    from scipy.special import fdtrc
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    # Users' names never enter the formula, which is evaluated as code.
    factor_by_term = {f"C(x{index})": name for index, name in enumerate(between)}
    frame = pd.DataFrame({f"x{index}": codes for index, codes in enumerate(between.values())})
    formula = f"y ~ {' * '.join(factor_by_term) or 1}"
    regressions = [ols(formula, frame.assign(y=column)).fit() for column in scores.T]
    residuals = np.column_stack([regression.resid for regression in regressions])
    residual_products, contrast_count = residuals.T @ residuals, scores.shape[1]
    if (residual_ss := np.trace(residual_products)) <= min_residual_ss:
        return
    residual_df = round(regressions[0].df_resid) * contrast_count
    epsilon = residual_ss**2 / (contrast_count * np.square(residual_products).sum())

    terms: list[tuple[list[str], float, int]] = []
    if is_within:
        terms.append(([], len(scores) * np.square(scores.mean(axis=0)).sum(), contrast_count))
    if between:
        tables = pd.concat(anova_lm(regression, typ=2) for regression in regressions)
        totals = tables.groupby(level=0, sort=False).sum().drop("Residual")
        terms += (
            ([factor_by_term[part] for part in term.split(":")], row["sum_sq"], round(row["df"]))
            for term, row in totals.iterrows()
        )
    for names, sum_of_squares, df in terms:
        f = sum_of_squares / df / (residual_ss / residual_df)
        fields = {"df": df, "residual_df": residual_df, "f": to_json_value(f)}
        fields["p"] = to_json_value(fdtrc(df, residual_df, f))
        if is_within:
            corrected_p = fdtrc(epsilon * df, epsilon * residual_df, f)
            fields |= {"epsilon": float(epsilon), "corrected_p": to_json_value(corrected_p)}
        yield names, fields
