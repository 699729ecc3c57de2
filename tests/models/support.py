"""Designs, trials and conversions between packed arrays and those of the reference."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from numpy.testing import assert_allclose

from catfit.models.core.block_design import BlockDesign
from catfit.models.core.grid import Grid
from catfit.models.core.ordered_trials import OrderedTrials
from catfit.models.kernels.packing import build_lane_indices, pack_lanes, unpack_lanes
from catfit.models.kernels.simulation import Schedule, SimulationKernel
from catfit.models.registry import LEARNERS
from catfit.models.responses.tasks import PRODUCTION
from tests.models import reference

PAPER_DESIGN = BlockDesign(((10, 10, 10, 10),) * 12, practice_count=2)
# Each of the paper's models, with its constraint where it has one.
VARIANTS = ("mlga-distrib psd", "mlga-distrib pairwise", "mlga-local", "kfu-distrib", "kfu-local")
MIN_P_VALUE = 1e-4

# NumPy's default treats two NaNs as equal, which would pass on an undefined result.
assert_close = partial(assert_allclose, equal_nan=False)


def assert_statistics_close(actual, expected, max_undefined=0, **tolerances):
    """Compare the `expected` statistics, of which at most `max_undefined` may contain NaN."""
    undefined = [name for name, value in expected.items() if np.isnan(value).any()]
    assert len(undefined) <= max_undefined, undefined
    for name, value in expected.items():
        assert_allclose(np.squeeze(actual[name]), np.squeeze(value), err_msg=name, **tolerances)


def build_uniform_design(category_count, block_count, repeat_count):
    return BlockDesign(((repeat_count,) * category_count,) * block_count, practice_count=2)


def build_model(variant, precision=None, task=PRODUCTION):
    """Return the model, by default in its native precision, and the variant's options."""
    name, _, constraint = variant.partition(" ")
    model = task.add_task_parameters(LEARNERS[name], 4)
    model = replace(model, precision=precision or model.precision)
    return model, {"constraint": constraint} if constraint else {}


def build_corner_candidates(model, options):
    """Return the defaults, then every corner of the searched ranges."""
    bounds = (((p.name, p.low), (p.name, p.high)) for p in model.parameters if p.searched)
    corners = map(dict, product(*bounds))
    return np.array([model.build_candidate(values | options) for values in [{}, *corners]])


def build_choice_grid(choices):
    if not choices:
        return None
    edges = np.add(choices[1:], choices[:-1]) / 2
    return Grid.from_arrays(np.array([choices]), edges[None], are_choices=True)


def unpack_all(array):
    """Convert (packs, ..., lanes) to (packs * lanes, ...)."""
    return unpack_lanes(array, len(array) * array.shape[-1])


def draw_schedule(design, lane_count, seed, task=PRODUCTION):
    is_active = build_lane_indices(lane_count) < lane_count
    return design.draw_batch(0, is_active, task.response, np.random.default_rng(seed)).schedule


def create_kernel(model, task, category_count, shape, is_detailed=True, traced=False, grid=None):
    """Return a kernel for schedules of `shape`, which begins with (packs, trials)."""
    design = BlockDesign(((1,) * category_count,), 0, grid)
    return SimulationKernel(task.build_program(model, design, traced), *shape[:2], is_detailed)


def unpack_output(output, lane_count):
    arrays = {**output.columns, "correct": output.correct, "diverged": output.diverged}
    return {name: unpack_lanes(array, lane_count) for name, array in arrays.items()}


def run_production(model, category_count, candidates, schedule):
    """Run one candidate in each lane. Return the output and the final psi and Sigma, by lane."""
    kernel = create_kernel(model, PRODUCTION, category_count, (1, schedule.target.shape[1]))
    packs = []
    for pack, parameters in enumerate(pack_lanes(candidates)):
        output = kernel.run_schedule(parameters, Schedule(*(x[pack : pack + 1] for x in schedule)))
        psi, sigma = _read_moments(kernel.workspace.state, parameters, category_count)
        packs.append(unpack_output(output, len(psi)) | {"psi": psi, "sigma": sigma})
    arrays = {
        name: np.concatenate([pack[name] for pack in packs])[: len(candidates)] for name in packs[0]
    }
    return arrays, arrays.pop("psi"), arrays.pop("sigma")


def _read_vertex_form(state, sigma0, count):
    """kfu-distrib stores a line's level and slope. The third direction keeps its prior."""
    level, slope, minimum, curvature, pivot = (state[n].astype(float) for n in state.dtype.names)
    m = (count + 1) / 2
    basis, prior_mean = np.array([[m, m, 1], [1, -1, 0]]), np.array([0, 0, count / 2])
    inverse = np.linalg.pinv(basis)
    cross = -curvature * pivot
    covariance = np.array([[minimum + curvature * pivot**2, cross], [cross, curvature]])
    unobserved = sigma0[:, None, None] * (np.eye(3) - inverse @ basis)
    psi = prior_mean + (np.column_stack([level, slope]) - basis @ prior_mean) @ inverse.T
    return psi, unobserved + inverse @ covariance.T @ inverse.T


def _read_moments(state, parameters, category_count):
    """Convert a learner's storage format to psi and Sigma."""
    if "pivot" in state.dtype.names:
        return _read_vertex_form(state, parameters[0], category_count + 2)
    if "sigma" in state.dtype.names:
        sigma = state["sigma"].T[:, :, None] * np.eye(len(state["sigma"]))
    else:
        sigma = np.array([[state[f"s{min(i, j)}{max(i, j)}"] for i in "123"] for j in "123"]).T
    return state["psi"].T.astype(float), sigma.astype(float)


def create_reference_learner(model, options, category_count, candidates):
    parameters = dict(zip(model.parameter_names, candidates.T, strict=False))
    if learner_type := reference.ALTERNATIVE_LEARNERS.get(model.name):
        return learner_type(category_count, parameters, len(candidates))
    return reference.Learner(model.name, category_count, parameters, len(candidates), **options)


def run_reference(learner, design, schedule):
    """Run the reference on the schedule's random numbers. Return the main targets and the run."""
    lane_count, first_main = len(learner.means), design.practice_trial_count
    target = unpack_lanes(schedule.target, lane_count).astype(int)
    stimulus = unpack_lanes(schedule.stimulus[:, :, 0], lane_count).astype(float)
    noise = unpack_lanes(schedule.noise, lane_count).astype(float)
    practice = target[:, :first_main], stimulus[:, :first_main]
    main = target[:, first_main:], noise[:, first_main:]
    return main[0], reference.simulate_production(learner, *practice, *main)


def list_blocks(design):
    """Return the block of each main trial."""
    return np.repeat(np.arange(len(design.trial_counts)), np.sum(design.trial_counts, axis=1))


def draw_recorded_trials(lengths, task, seed=0, category_count=4, block_length=10, gap_rate=0.1):
    """Draw random trials, in which each participant's first two trials are practice.

    Gaps, missing responses, study trials and trials without feedback each occur at `gap_rate`.
    """
    rng, lengths = np.random.default_rng(seed), np.array(lengths)
    trial_indices = np.concatenate([np.arange(length) for length in lengths])
    target = rng.integers(1, category_count + 1, len(trial_indices))
    gap, missing, study, no_feedback = rng.random((4, len(trial_indices))) < gap_rate
    practice = trial_indices < 2
    gap &= ~practice
    shown = (practice | study) & ~gap
    valid = ~(shown | gap | missing)
    bias = np.repeat(rng.normal(0.5, 0.2, len(lengths)), lengths)
    response = np.where(valid, target + rng.normal(bias, 0.4), np.nan)
    bins = np.floor(10 * response)[:, None] / 10 + [0, 0.1]
    if task.response.presents_stimuli:
        response = np.clip(np.floor(response), 1, category_count)
        bins = response[:, None] + [0, 1]
    has_stimulus = (shown | task.response.presents_stimuli) & ~gap
    return OrderedTrials(
        starts=np.append(0, np.cumsum(lengths)),
        block=(trial_indices // block_length).astype(np.int32),
        feedback=shown | ~(gap | no_feedback),
        valid=valid,
        category_count=category_count,
        block_count=int(trial_indices.max() // block_length + 1),
        target=target.astype(np.uint8),
        stimulus=np.where(has_stimulus, target + rng.random(len(trial_indices)), np.nan),
        response=response,
        practice=practice,
        shown=shown,
        late=trial_indices >= np.repeat(lengths // 2, lengths),
        bins=bins,
    )
