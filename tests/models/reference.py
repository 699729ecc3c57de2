"""A NumPy float64 reference implementation of the learners, the tasks and their statistics.

It transcribes the equations with explicit rows and matrices, and imports nothing from
catfit. Learners carry a leading axis of independent replications; a parameter is a number or
has one value for each replication.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

EDGE_TOLERANCE = 1e-5  # a distance this far below the edge of a range counts as on it


def build_rows(representation, category_count):
    """The row h_k of each of the K = categories + 2 categories."""
    row_count = category_count + 2
    if representation == "local":
        return np.eye(row_count)
    return np.array([(n, row_count + 1 - n, 1) for n in range(1, row_count + 1)], dtype=float)


def compute_means(h, psi):
    return psi @ h.T


def compute_variances(h, sigma):
    return np.maximum(((h @ sigma) * h).sum(axis=-1), 0)


def compute_log_posterior(h, psi, sigma, v_c, exemplar):
    """log p_k, (replications, K)."""
    s = compute_variances(h, sigma) + v_c.reshape(len(psi), -1)
    log_density = -0.5 * (exemplar[:, None] - compute_means(h, psi)) ** 2 / s - 0.5 * np.log(s)
    log_density -= log_density.max(axis=1, keepdims=True)
    return log_density - np.log(np.exp(log_density).sum(axis=1, keepdims=True))


def compute_gradients(h, psi, sigma, v_c, exemplar, label):
    """The gradients of log p_label with respect to psi and Sigma, with entries ij and ji tied."""
    s = compute_variances(h, sigma) + v_c.reshape(len(psi), -1)
    d = exemplar[:, None] - compute_means(h, psi)
    w = np.eye(len(h))[label] - np.exp(compute_log_posterior(h, psi, sigma, v_c, exemplar))
    g = h.T @ ((w * (d**2 / s - 1) / (2 * s))[:, :, None] * h)
    return (w * d / s) @ h, g * (2 - np.eye(h.shape[1]))


def constrain_covariance(sigma, constraint):
    diagonal = np.maximum(np.diagonal(sigma, axis1=1, axis2=2), 0)
    bound = np.sqrt(diagonal[:, :, None] * diagonal[:, None, :])
    sigma = np.clip(sigma, -bound, bound)
    if constraint == "psd":
        s13, s23, s33 = sigma[:, 0, 2], sigma[:, 1, 2], sigma[:, 2, 2]
        inverse = np.divide(1, s33, out=np.zeros_like(s33), where=s33 > 0)
        a1 = np.maximum(sigma[:, 0, 0] - s13**2 * inverse, 0)
        a2 = np.maximum(sigma[:, 1, 1] - s23**2 * inverse, 0)
        m, radius = s13 * s23 * inverse, np.sqrt(a1 * a2)
        sigma[:, 0, 1] = sigma[:, 1, 0] = np.clip(sigma[:, 0, 1], m - radius, m + radius)
    return np.where(np.eye(sigma.shape[1], dtype=bool), diagonal[:, :, None], sigma)


class Learner:
    def __init__(self, model, category_count, parameters, replication_count, constraint="psd"):
        self.rule, representation = model.split("-")
        self.category_count = category_count
        self.constraint = constraint if representation == "distrib" else "pairwise"
        self.h = build_rows(representation, category_count)
        self.p = {name: np.broadcast_to(x, replication_count) for name, x in parameters.items()}
        # v_c is (replications, K); a category out of bounds has that of the nearest one.
        names = (f"v_c_{min(max(k, 1), category_count)}" for k in range(category_count + 2))
        self.v_c = np.column_stack([self.p.get(name, self.p.get("v_c")) for name in names])
        self.psi = np.full((replication_count, self.h.shape[1]), len(self.h) / 2)
        if representation == "distrib":
            self.psi[:, :2] = 0
        self.sigma = self.p["sigma0"][:, None, None] * np.eye(self.h.shape[1])

    @property
    def means(self):
        return compute_means(self.h, self.psi)

    @property
    def variances(self):
        return compute_variances(self.h, self.sigma)

    def learn_exemplar(self, exemplar, label, practice=False, error=False):
        if self.rule == "mlga":
            rate = self.p["eps_psi"] * np.where(error, self.p["error_gain"], 1)
            self._apply_gradient(exemplar, label, self.p["eps_practice"] if practice else rate)
        else:
            self._apply_kalman_update(exemplar, label)

    def _apply_gradient(self, exemplar, label, rate):
        p = self.p
        psi_gradient, sigma_gradient = compute_gradients(
            self.h, self.psi, self.sigma, self.v_c, exemplar, label
        )
        off_diagonal_rate = p["eps_sigma_off"][:, None, None] if "eps_sigma_off" in p else 0
        diagonal = np.eye(self.h.shape[1], dtype=bool)
        rates = np.where(diagonal, p["eps_sigma_diag"][:, None, None], off_diagonal_rate)
        self.psi = self.psi + rate[:, None] * psi_gradient
        self.sigma = constrain_covariance(self.sigma + rates * sigma_gradient, self.constraint)

    def _apply_kalman_update(self, exemplar, label):
        h = self.h[label]
        sigma_h = np.einsum("rij,rj->ri", self.sigma, h)
        gain = sigma_h / ((h * sigma_h).sum(axis=1) + self.v_c[np.arange(len(h)), label])[:, None]
        self.psi = self.psi + gain * (exemplar - (h * self.psi).sum(axis=1))[:, None]
        self.sigma = self.sigma - gain[:, :, None] * sigma_h[:, None, :]
        a, q = (
            self.p[n][:, None, None] * np.eye(h.shape[1]) for n in ("transition", "process_noise")
        )
        self.psi = np.einsum("rij,rj->ri", a, self.psi)
        self.sigma = a @ self.sigma @ a.transpose(0, 2, 1) + q


class Exemplars:
    """Stores the trial and position of each category's last ten exemplars."""

    def __init__(self, category_count, parameters, replication_count):
        self.category_count, self.p, self.trial_count = category_count, parameters, 0
        self.memory = [[[] for _ in range(category_count + 2)] for _ in range(replication_count)]

    def learn_exemplar(self, exemplar, label, practice=False, error=False):
        self.trial_count += 1
        for memory, position, k in zip(self.memory, exemplar, label, strict=True):
            memory[k] = [*memory[k][-9:], (self.trial_count, position)]

    def _map_memory(self, function, default):
        """Apply `function(lane, positions, weights)` to each category, as (replications, K)."""
        values = np.full((len(self.memory), self.category_count + 2), float(default))
        for lane, k in np.ndindex(values.shape):
            if self.memory[lane][k]:
                times, positions = np.transpose(self.memory[lane][k])
                weight = np.exp(-self.p["recency"][lane] * (self.trial_count - times))
                values[lane, k] = function(lane, positions, weight)
        return values

    @property
    def means(self):
        return self._map_memory(lambda _, x, w: w @ x / w.sum(), (self.category_count + 2) / 2)

    @property
    def variances(self):
        variance = self._map_memory(lambda _, x, w: w @ (x - w @ x / w.sum()) ** 2 / w.sum(), 0)
        return self.p["variability"][:, None] * variance + self.p["recall_variance"][:, None]

    def compute_evidence(self, stimulus):
        c = self.p["specificity"]
        return np.log(
            self._map_memory(lambda i, x, w: w @ np.exp(-c[i] * abs(x - stimulus[i])), 0) + 1e-9
        )


class Relative:
    def __init__(self, category_count, parameters, replication_count):
        self.category_count, self.p = category_count, {n: x[:, None] for n, x in parameters.items()}
        centre = np.full(replication_count, (category_count + 2) / 2)
        self.v_c = self.p["v_c"]
        self.learn_exemplar(centre, centre - 0.5)

    def learn_exemplar(self, exemplar, label, practice=False, error=False):
        steps = np.arange(self.category_count + 2) - label[:, None]
        self.means = exemplar[:, None] + self.p["spacing"] * steps
        self.variances = self.p["repeat_variance"] + self.p["step_variance"] * steps**2


class NoLearning:
    def __init__(self, category_count, parameters, replication_count):
        self.category_count, self.v_c = category_count, parameters["v_c"][:, None]
        self.means = np.tile(np.arange(category_count + 2) + 0.5, (replication_count, 1))
        self.variances = np.tile(parameters["variance"][:, None], category_count + 2)

    def learn_exemplar(self, exemplar, label, practice=False, error=False):
        pass

    def compute_evidence(self, stimulus):
        return -0.5 * (stimulus[:, None] - self.means) ** 2 / self.v_c - 0.5 * np.log(self.v_c)


ALTERNATIVE_LEARNERS = {"exemplar": Exemplars, "relative": Relative, "no-learning": NoLearning}


def compute_evidence(learner, stimulus):
    """log P(stimulus | k) up to a constant, (replications, K)."""
    if hasattr(learner, "compute_evidence"):
        return learner.compute_evidence(stimulus)
    s = learner.variances + learner.v_c
    return -0.5 * (stimulus[:, None] - learner.means) ** 2 / s - 0.5 * np.log(s)


def compute_choice_probabilities(learner, stimulus, exponent, lapse):
    """The probabilities of the responses 1..N in classification, (replications, N)."""
    log_density = compute_evidence(learner, stimulus)[:, 1:-1]
    powers = np.exp(log_density - log_density.max(axis=1, keepdims=True)) ** exponent[:, None]
    probabilities = powers / powers.sum(axis=1, keepdims=True)
    return (1 - lapse[:, None]) * probabilities + lapse[:, None] / learner.category_count


class Run(NamedTuple):
    responses: np.ndarray  # (replications, trials)
    means: np.ndarray  # (replications, trials + 1, K): before each trial, and after the last
    variances: np.ndarray  # same shape as `means`
    practice_means: np.ndarray  # (replications, practice trials, K): before each

    def find_divergences(self):
        category_count = self.means.shape[2] - 2
        prototypes = np.hstack([self.practice_means, self.means])
        values = np.hstack([self.responses, prototypes.reshape(len(prototypes), -1)])
        return ~(np.abs(values - (category_count + 2) / 2) <= 10 * category_count).all(axis=1)


@np.errstate(all="ignore")
def simulate_production(learner, practice_labels, practice_exemplars, targets, noise):
    """Run the production task. Every array is (replications, trials); noise is standard normal."""
    practice_means = []
    for label, exemplar in zip(practice_labels.T, practice_exemplars.T, strict=True):
        practice_means.append(learner.means)
        learner.learn_exemplar(exemplar, label, practice=True)
    lanes = np.arange(len(targets))
    responses, mu, u = [], [learner.means], [learner.variances]
    for target, z in zip(targets.T, noise.T, strict=True):
        response = mu[-1][lanes, target] + np.sqrt(u[-1][lanes, target]) * z
        label = np.clip(np.floor(np.nan_to_num(response)), 0, learner.category_count + 1)
        learner.learn_exemplar(response, label.astype(int), error=label != target)
        responses.append(response)
        mu.append(learner.means)
        u.append(learner.variances)
    return Run(*(np.stack(x, axis=1) for x in (responses, mu, u, practice_means)))


class Trial(NamedTuple):
    participant: int
    number: int
    block: int
    late: bool
    target: int
    deviation: float
    correct: bool


def compute_mean(values):
    values = list(values)
    return sum(values) / len(values) if values else np.nan


def compute_sd(values):
    return np.std(values, ddof=1) if len(values) > 1 else np.nan


def compute_correlation(pairs):
    if len(pairs) < 2 or np.ptp(pairs, axis=0).min() == 0:
        return np.nan
    return np.corrcoef(np.transpose(pairs))[0, 1]


def list_trials(targets, responses, blocks, valid=None, centred=False):
    """The valid trials of (participants, trials) arrays, as a list."""
    trials = []
    for (participant, t), target in np.ndenumerate(targets):
        if valid is None or valid[participant, t]:
            x, c = float(responses[participant, t]), int(target)
            late = t >= targets.shape[1] // 2
            trials.append(
                Trial(participant, t, int(blocks[t]), late, c, x - c - 0.5, c <= x < c + 1)
            )
    if not centred:
        return trials
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.participant, trial.target].append(trial.deviation)
    bias = {key: compute_mean(group) for key, group in groups.items()}
    return [t._replace(deviation=t.deviation - bias[t.participant, t.target]) for t in trials]


def list_pairs(trials):
    return [
        (a, b)
        for a, b in pairwise(trials)
        if a.participant == b.participant and a.number + 1 == b.number
    ]


def compute_cell_means(pairs, category_count):
    """Mean deviation after a correct trial, by target and previous target."""
    cells = defaultdict(list)
    for a, b in pairs:
        if a.correct:
            cells[b.target, a.target].append(b.deviation)
    labels = range(1, category_count + 1)
    return np.array(
        [[compute_mean(cells[current, previous]) for previous in labels] for current in labels]
    )


def compute_push_table(pairs, category_count):
    return np.array(
        [
            row - compute_mean(row[~np.isnan(row)])
            for row in compute_cell_means(pairs, category_count)
        ]
    )


def compute_push_slope(pairs, category_count):
    slopes = []
    for row in compute_push_table(pairs, category_count):
        (defined_indices,) = np.nonzero(~np.isnan(row))
        if len(defined_indices) > 1:
            slopes.append(np.polyfit(defined_indices, row[defined_indices], 1)[0])
    return compute_mean(slopes)


def compute_push_curve(pairs, category_count):
    """Mean deviation away from the previous target, relative to repeats, at distances 1, 2, ..."""
    cells = compute_cell_means(pairs, category_count)
    pushes = defaultdict(list)
    for (current, previous), cell in np.ndenumerate(cells):
        push = np.sign(current - previous) * (cell - cells[current, current])
        if not np.isnan(push):
            pushes[abs(current - previous)].append(push)
    return np.array([compute_mean(pushes[distance]) for distance in range(1, category_count)])


def compute_accuracy_curve(trials, blocks):
    return np.array(
        [compute_mean(t.correct for t in trials if t.block == b) for b in np.unique(blocks)]
    )


def compute_production_statistics(trials, blocks, category_count):
    pairs = list_pairs(trials)
    repeats = [(a, b) for a, b in pairs if a.target == b.target]
    curve, by_distance = (
        compute_accuracy_curve(trials, blocks),
        compute_push_curve(pairs, category_count),
    )
    after_error = compute_mean(abs(b.deviation) for a, b in repeats if not a.correct)
    after_correct = compute_mean(abs(b.deviation) for a, b in repeats if a.correct)
    last_blocks = {t.participant: t.block for t in sorted(trials, key=lambda t: t.block)}
    return {
        "accuracy_first_block": curve[0],
        "accuracy_last_block": compute_mean(
            t.correct for t in trials if t.block == last_blocks[t.participant]
        ),
        "sd_first_half": compute_sd([t.deviation for t in trials if not t.late]),
        "sd_second_half": compute_sd([t.deviation for t in trials if t.late]),
        "repeat_correlation": compute_correlation(
            [(a.deviation, b.deviation) for a, b in repeats if a.correct]
        ),
        "push_slope": compute_push_slope(pairs, category_count),
        "push_slope_first_half": compute_push_slope(
            [(a, b) for a, b in pairs if not b.late], category_count
        ),
        "push_slope_second_half": compute_push_slope(
            [(a, b) for a, b in pairs if b.late], category_count
        ),
        "push_growth": by_distance[-1] - by_distance[0] if category_count > 2 else np.nan,
        "deviation_after_error": after_error,
        "deviation_after_correct": after_correct,
        "snap_back": after_correct - after_error,
    }


def compute_prototype_moves(targets, run):
    """On correct trials, the target's move toward the exemplar and its neighbours' away from it."""
    category_count = run.means.shape[2] - 2
    pulls, pushes = [], []
    for (participant, t), c in np.ndenumerate(targets):
        exemplar = run.responses[participant, t]
        if c <= exemplar < c + 1:
            means_before, means_after = run.means[participant, t], run.means[participant, t + 1]
            signed_shifts = (means_after - means_before) * np.sign(exemplar - means_before)
            pulls.append(signed_shifts[c])
            pushes += [-signed_shifts[k] for k in (c - 1, c + 1) if 1 <= k <= category_count]
    return {"prototype_pull": compute_mean(pulls), "neighbour_push": compute_mean(pushes)}


def compute_classification_statistics(trials, blocks, category_count, stimuli, prototypes):
    """`stimuli` and `prototypes` are indexed by participant and trial number."""
    errors, fifths, shifts = defaultdict(list), defaultdict(list), []
    for a, b in list_pairs(trials):
        previous_stimulus, x = stimuli[a.participant, a.number], stimuli[b.participant, b.number]
        neighbour = b.target + (1 if x > b.target + 0.5 else -1)
        is_near_border = (
            min(x - b.target, b.target + 1 - x) + EDGE_TOLERANCE < 0.25
            and 1 <= neighbour <= category_count
        )
        if (
            is_near_border
            and 0.25 <= abs(x - previous_stimulus) + EDGE_TOLERANCE < 0.75
            and a.target in (b.target, neighbour)
        ):
            errors[a.target == b.target].append(not b.correct)
    for t in trials:
        if t.late and t.target in (1, category_count):
            x, prototype = stimuli[t.participant, t.number], prototypes[t.participant, t.number]
            from_inner_border = 2 - x if t.target == 1 else x - category_count
            fifths[min(int(5 * (from_inner_border + EDGE_TOLERANCE)), 4)].append(t.correct)
            shifts.append(1.5 - prototype if t.target == 1 else prototype - category_count - 0.5)
    shared = compute_production_statistics(trials, blocks, category_count)
    del shared["repeat_correlation"]  # a correct label has no deviation
    del shared["push_growth"]
    return {name.replace("push", "assimilation"): value for name, value in shared.items()} | {
        "border_errors_after_repeat": compute_mean(errors[True]),
        "border_errors_after_neighbour": compute_mean(errors[False]),
        "border_excess": compute_mean(errors[True]) - compute_mean(errors[False]),
        "peak_shift": compute_mean(fifths[4]) - compute_mean(fifths[2]),
        "prototype_shift": compute_mean(shifts),
        "accuracy_by_position": [compute_mean(fifths[index]) for index in range(5)],
    }
