"""Findings on attrition, the criterion and test blocks."""

import numpy as np

from catfit.analyses.describe.block_sums import BlockSums
from catfit.analyses.describe.groups import GroupEstimator
from catfit.config.criterion import TrainingCriterion
from catfit.reporting.document import format_count


def compute_last_block_test_proportion(sums: BlockSums) -> float:
    """Return the proportion of the trials of `accuracy_last_block` that have no feedback."""
    counts = sums.select_accuracy(sums.find_last_blocks(np.ones_like(sums.is_test)))[1]
    return float(counts[sums.is_test].sum() / counts.sum())


def describe_phases(sums: BlockSums) -> list[str]:
    """Return a finding if `accuracy_last_block` includes test trials."""
    if not (proportion := compute_last_block_test_proportion(sums)):
        return []
    finding = (
        f"accuracy_last_block is not the end of training: {proportion:.0%} of its trials are test "
        "trials, without feedback."
    )
    advice = " accuracy_last_training_block and accuracy_test report the phases apart."
    return [finding if sums.is_test.all() else finding + advice]


def describe_attrition(
    estimator: GroupEstimator, criterion: TrainingCriterion | None, noun: str
) -> list[str]:
    """Return findings on the sequences that end early, and on those that reach `criterion`.

    Args:
        noun: The term for a sequence in the findings.
    """
    sums, findings = estimator.sums, []
    is_counted = sums.is_test if sums.is_test.all() else ~sums.is_test
    is_final = is_counted & (sums.block == sums.block[is_counted].max())
    sequences = np.unique(sums.sequence[is_counted])
    early = np.setdiff1d(sequences, sums.sequence[is_final])
    is_carried = bool(criterion and criterion.carry_forward)
    if len(early):
        finding = (
            f"Attrition: {len(early):,} of {format_count(len(sequences), noun)} ended before block "
            f"{sums.block[is_final][0] + 1}."
        )
        warning = (
            " The later blocks of the learning curve describe only those that remain. If training "
            "ended at a criterion, carry_forward under [data.criterion] continues the others."
        )
        findings.append(finding if is_carried else finding + warning)
    if criterion and (accuracy := estimator.criterion_accuracy) is not None:
        length = criterion.trials or criterion.blocks or 1
        unit = "trial" if criterion.trials else "block"
        window = format_count(length, unit) if length > 1 else unit
        findings.append(
            f"{np.isfinite(accuracy).sum():,} of {format_count(len(sequences), noun)} reached the "
            f"criterion, an accuracy of {criterion.accuracy:g} in the last {window} of training."
        )
        if is_carried:
            findings.append(
                "Criterion performance is carried forward in accuracy_by_block and "
                "accuracy_carried_forward. The other statistics use recorded trials only."
            )
        if is_carried and (dropouts := int(np.isnan(accuracy[early]).sum())):
            findings.append(
                f"{format_count(dropouts, noun)} ended early without reaching the criterion, and "
                "nothing is carried forward there."
            )
    return findings
