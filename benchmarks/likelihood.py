"""Whether the default likelihood search converges, on a sample of Morey's participants.

All participants are fitted with the default budget. The sample is then refitted with ten times the
starts and another seed.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import catfit
from benchmarks.support import REPOSITORY_ROOT, enter_temporary_directory, print_header, print_row
from catfit.config.reading import read_study
from catfit.fitting.methods.likelihood.findings import AGREEMENT_TOLERANCE

STUDY_PATH = REPOSITORY_ROOT / "examples/data/morey.toml"
SAMPLE_SIZE = 20
START_COUNT_FACTOR = 10


def fit_by_likelihood(study: catfit.Study, data_path: Path) -> catfit.LikelihoodResult:
    result = catfit.fit(study, data=data_path, method="likelihood", progress=False)
    assert isinstance(result, catfit.LikelihoodResult)
    return result


def measure_shortfalls(model: str, data_path: Path) -> tuple[float, list[float]]:
    """Return the default fit's seconds, and each sampled participant's log likelihood shortfall."""
    start_time = time.perf_counter()
    default_result = fit_by_likelihood(read_study(STUDY_PATH, model=model), data_path)
    seconds = time.perf_counter() - start_time
    scores = {fit.participant: fit.score.log_likelihood for fit in default_result.fits}
    sample = np.random.default_rng(1).choice(list(scores), SAMPLE_SIZE, replace=False)
    extended_study = read_study(
        STUDY_PATH,
        model=model,
        seed=1,
        data={"keep": {"participant": sample.tolist()}},
        search={"starts": START_COUNT_FACTOR * default_result.study.search.starts},
    )
    extended_fits = fit_by_likelihood(extended_study, data_path).fits
    return seconds, [fit.score.log_likelihood - scores[fit.participant] for fit in extended_fits]


def main(arguments: argparse.Namespace) -> None:
    data_path = Path(os.environ["CATFIT_DATA"], "morey_exp1.txt").resolve()
    print_header(
        "model", "seconds for all", f"within {AGREEMENT_TOLERANCE}", "the others' shortfalls"
    )
    for model in arguments.models:
        with enter_temporary_directory():
            seconds, shortfalls = measure_shortfalls(model, data_path)
        large_shortfalls = sorted(value for value in shortfalls if value > AGREEMENT_TOLERANCE)
        print_row(
            f"`{model}`",
            f"{seconds:.0f}",
            f"{len(shortfalls) - len(large_shortfalls)} of {SAMPLE_SIZE}",
            ", ".join(f"{shortfall:.1f}" for shortfall in large_shortfalls),
        )
