"""Run one start as an in-memory Optuna study, one generation at a time."""

from collections.abc import Iterator

import numpy as np
import optuna

from catfit.search.history import BatchEvaluator, EvaluatedBatch, History
from catfit.search.optimizers.samplers import (
    GENERATION_SIZE,
    build_distributions,
    create_sampler_factory,
)
from catfit.search.space import Space


def run_optuna_start(
    sampler_name: str,
    space: Space,
    seed: np.random.SeedSequence,
    start: int,
    history: History,
    evaluate: BatchEvaluator,
) -> Iterator[EvaluatedBatch]:
    """Compute the unevaluated candidates of `history`, and yield each batch once it is stored.

    The candidates do not depend on which of them `history` already contains.

    Args:
        sampler_name: "cmaes", "tpe" or "qmc".
        space: The ranges of the free parameters.
        seed: The seed shared by all starts.
        start: The index of this start.
        history: Updated in place.
        evaluate: Computes the results of the sampled candidates.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    get_sampler = create_sampler_factory(sampler_name, space, seed, start)
    study, distributions = optuna.create_study(), build_distributions(space)
    for generation_index, generation in enumerate(history.iter_generations(GENERATION_SIZE)):
        first_number, numbers, missing_numbers = generation
        # QMC advances its sequence index only in `ask`, so it must also sample stored generations.
        if len(missing_numbers) == 0 and sampler_name != "qmc":
            rows = history.candidates[numbers].tolist()
            study.add_trials(
                optuna.create_trial(
                    params=dict(zip(space.names, row, strict=True)),
                    distributions=distributions,
                    value=loss,
                )
                for row, loss in zip(rows, history.compute_penalized_loss(numbers), strict=True)
            )
            continue

        study.sampler = get_sampler(generation_index)
        trials = [study.ask(distributions) for _ in numbers]
        candidates = np.array([list(trial.params.values()) for trial in trials])
        missing_candidates = candidates[missing_numbers - first_number]
        yield from history.evaluate_candidates(missing_numbers, missing_candidates, evaluate)
        losses = history.compute_penalized_loss(numbers).tolist()
        for trial, loss in zip(trials, losses, strict=True):
            study.tell(trial, loss)
