"""The commands that search or sample parameters."""

from typing import Annotated, Any

import typer
from typer import Option

import catfit
from catfit.cli.options import (
    MODEL_HELP,
    AddressOption,
    AsJson,
    AssignmentsOption,
    ByOption,
    CandidatesOption,
    DataOption,
    LevelOption,
    MethodOption,
    ModelsOption,
    OutOption,
    OverwriteOption,
    PooledOption,
    ReplicationsOption,
    SamplerOption,
    SeedOption,
    StartsOption,
    StudyFile,
    TaskOption,
    UncertaintyOption,
    VaryOption,
    WorkersOption,
    collect_search_options,
    parse_assignments,
    split_columns,
    split_lists,
)
from catfit.cli.printing import print_run
from catfit.errors import CatfitError


def fit(
    context: typer.Context,
    study: StudyFile = None,
    model: Annotated[str | None, Option(help=MODEL_HELP)] = None,
    uncertainty: UncertaintyOption = None,
    level: LevelOption = None,
    task: TaskOption = None,
    data: DataOption = None,
    method: MethodOption = None,
    pooled: PooledOption = None,
    by: ByOption = None,
    vary: VaryOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    seed: SeedOption = None,
    assignments: AssignmentsOption = None,
    sampler: SamplerOption = None,
    starts: StartsOption = None,
    candidates: CandidatesOption = None,
    replications: ReplicationsOption = None,
    workers: WorkersOption = None,
    address: AddressOption = None,
    as_json: AsJson = False,
) -> None:
    """Search a model's parameters against human targets or trials. The same command resumes."""
    result = catfit.fit(
        study,
        model=model,
        by=split_columns(by),
        vary=split_columns(vary),
        uncertainty=uncertainty,
        level=level,
        **collect_search_options(context),
    )
    print_run(result, as_json)
    if result.best_loss is None:
        raise CatfitError("the search has no winner, for the whole or for some participant")


def compare(
    context: typer.Context,
    study: StudyFile = None,
    model: ModelsOption = None,
    task: TaskOption = None,
    data: DataOption = None,
    method: MethodOption = None,
    pooled: PooledOption = None,
    by: ByOption = None,
    vary: VaryOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    seed: SeedOption = None,
    assignments: AssignmentsOption = None,
    sampler: SamplerOption = None,
    starts: StartsOption = None,
    candidates: CandidatesOption = None,
    replications: ReplicationsOption = None,
    workers: WorkersOption = None,
    address: AddressOption = None,
    as_json: AsJson = False,
) -> None:
    """Fit several models with equal budgets, by default the paper's four, and compare them."""
    result = catfit.compare(
        study,
        models=split_lists(model),
        by=split_columns(by),
        vary=split_columns(vary),
        **collect_search_options(context),
    )
    print_run(result, as_json)


def recover(
    context: typer.Context,
    study: StudyFile = None,
    model: ModelsOption = None,
    data_sets: Annotated[int, Option(help="From each model, at each size.")] = 100,
    participants: Annotated[
        str | None, Option(metavar="N,N", help="One size or several; by default the real one.")
    ] = None,
    truth: Annotated[
        str,
        Option(
            help="True parameters come from the ranges, or as fitted to the real data.",
            metavar="ranges|fitted",
        ),
    ] = "ranges",
    true: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A true value, or LOW,HIGH. May be repeated."),
    ] = None,
    uncertainty: UncertaintyOption = None,
    level: LevelOption = None,
    task: TaskOption = None,
    data: DataOption = None,
    method: MethodOption = None,
    pooled: PooledOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    seed: SeedOption = None,
    assignments: AssignmentsOption = None,
    sampler: SamplerOption = None,
    starts: StartsOption = None,
    candidates: CandidatesOption = None,
    replications: ReplicationsOption = None,
    workers: WorkersOption = None,
    address: AddressOption = None,
    as_json: AsJson = False,
) -> None:
    """Simulate experiments from known parameters, and see what fits of them recover."""
    sizes: Any = split_lists([participants] if participants else None)
    result = catfit.recover(
        study,
        models=split_lists(model),
        data_sets=data_sets,
        participants=sizes and [int(size) if size.isdecimal() else size for size in sizes],
        truth=truth,
        true={name: text.split(",") for name, text in parse_assignments(true, "--true").items()},
        uncertainty=uncertainty,
        level=level,
        **collect_search_options(context),
    )
    print_run(result, as_json)


def map_patterns(
    context: typer.Context,
    study: StudyFile = None,
    model: ModelsOption = None,
    candidate_count: Annotated[int, Option("--candidates", help="For each model.")] = 100_000,
    pattern: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=CONDITION", help="Such as 'strong=push_slope < -0.03'. May be repeated."
        ),
    ] = None,
    task: TaskOption = None,
    data: DataOption = None,
    method: MethodOption = None,
    out: OutOption = None,
    overwrite: OverwriteOption = False,
    seed: SeedOption = None,
    assignments: AssignmentsOption = None,
    replications: ReplicationsOption = None,
    workers: WorkersOption = None,
    address: AddressOption = None,
    as_json: AsJson = False,
) -> None:
    """Sample the whole ranges uniformly, and give the proportion with each qualitative pattern."""
    patterns = parse_assignments(pattern, "--pattern")
    result = catfit.map_patterns(
        study,
        models=split_lists(model),
        candidates=candidate_count,
        patterns=patterns,
        **collect_search_options(context),
    )
    print_run(result, as_json)
