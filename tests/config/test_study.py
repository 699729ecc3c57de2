"""Reading, validating and resolving a study."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from catfit import Design, InputError, Study, describe, load_study, simulate
from tests.support import DELTA_RULE, REPOSITORY_ROOT

EXAMPLES = sorted(REPOSITORY_ROOT.glob("examples/*.toml"))
PROPOSED_EXAMPLES = sorted(REPOSITORY_ROOT.glob("examples/proposed/*.toml"))
PUBLISHED_FIXED_VALUES = {"error_gain": 1, "motor_sd": 0, "lapse": 0}
STUDY_TEXT = """\
model = "mlga-local"
seed = 3
[design]
categories = 3
blocks = 2
repeats = [4, 0, 2]
[targets]
sd_first_half = 0.4
accuracy_last_block = { value = 0.9, tolerance = 0.05 }
[ranges]
eps_psi = [0, 1]
[fixed]
v_c = 1
[search]
starts = 2
"""


def load_text(text, encoding="utf-8", **overrides):
    Path("study.toml").write_bytes(text.encode(encoding))
    return load_study("study.toml", **overrides)


def test_repeats_by_category_apply_to_every_block():
    study = load_text(STUDY_TEXT)
    assert study.design.build_block_design().trial_counts == ((4, 0, 2), (4, 0, 2))


def test_bare_target_value_gets_default_tolerance():
    assert load_text(STUDY_TEXT).targets["sd_first_half"].model_dump() == {
        "value": 0.4,
        "tolerance": 0.02,
        "measured": False,
    }


def test_unspecified_parameters_get_default_ranges_and_values():
    study = load_text(STUDY_TEXT)
    assert study.ranges == {
        "eps_psi": (0, 1),
        "eps_sigma_diag": (1e-9, 0.1),
        "sigma0": (1e-4, 1),
        "eps_practice": (1e-3, 3),
    }
    assert study.fixed == {"v_c": 1.0} | PUBLISHED_FIXED_VALUES


def test_resolved_study_resolves_to_itself():
    study = load_text(STUDY_TEXT)
    assert load_study(study) == study


def test_default_targets_are_published_human_values():
    assert [target.value for target in load_study().targets.values()] == [0.78, 0.91, 0.43, 0.33]


def test_default_study_has_default_ranges_and_published_fixed_values():
    study = load_study()
    assert study.ranges == {
        "eps_psi": (1e-4, 1),
        "eps_sigma_off": (1e-9, 1e-3),
        "eps_sigma_diag": (1e-9, 0.1),
        "sigma0": (1e-4, 1),
        "v_c": (0.01, 4),
        "eps_practice": (1e-3, 3),
    }
    assert study.fixed == {"constraint": "psd"} | PUBLISHED_FIXED_VALUES


def test_default_example_is_default_study():
    assert load_study(REPOSITORY_ROOT / "examples/default.toml") == load_study()


@pytest.mark.parametrize("example", EXAMPLES + PROPOSED_EXAMPLES, ids=lambda path: path.name)
def test_examples_load(example):
    assert load_study(example).ranges


def test_byte_order_mark_line_endings_and_model_case_are_ignored():
    windows_text = STUDY_TEXT.replace("\n", "\r\n").replace("mlga-local", "MLGA-Local")
    assert load_text(windows_text, "utf-8-sig") == load_text(STUDY_TEXT)


def test_overrides_replace_only_their_keys():
    study = load_text(
        STUDY_TEXT, seed=np.int64(0), fixed={"eps_psi": "0.1"}, search={"candidates": 9}
    )
    assert (study.seed, study.search.starts, study.search.candidates) == (0, 2, 9)
    assert study.fixed == {"eps_psi": 0.1, "v_c": 1} | PUBLISHED_FIXED_VALUES
    assert "eps_psi" not in study.ranges


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modle = "kfu-local"', "unknown key: 'modle'; did you mean 'model'"),
        ("[search]\nstart = 3", "search: unknown key: 'start'; did you mean 'starts'"),
        ("[Search]\nstarts = 3", "did you mean 'search'"),
        ("starts = 3", r"starts belongs under \[search\]"),
        ('model = "mlga"', "unknown model: 'mlga'"),
        ('[search]\nsampler = "grid"', "search.sampler: should be 'cmaes', 'tpe', 'qmc' or"),
        ("[ranges]\nv_c = [4, 1]", r"ranges.v_c: low \(4\) must be less than high \(1\)"),
        ("[ranges]\nv_c = [0, 1]", "v_c must lie between"),
        ("[ranges]\nsigma0 = [-1, 1]", "sigma0 must be 0 or lie between"),
        ("[ranges]\nsigma0 = [1, inf]", "finite"),
        ("[ranges]\nsigma0 = 1", r"ranges.sigma0: .*\[low, high\]"),
        ("[ranges]\nsigma0 = [0,1, 0,5]", r"ranges.sigma0: .*\[low, high\]"),
        ("[ranges]\nsigma_0 = [1, 2]", "did you mean 'sigma0'"),
        ("[ranges]\nv_c = [1, 2]\n[fixed]\nv_c = 1", "both a range and a fixed value"),
        ('model = "kfu-local"\n[fixed]\neps_psi = 1', "unknown parameter of kfu-local"),
        ('model = "kfu-local"\n[fixed]\nv_c = 1\nsigma0 = 1', "every parameter is fixed"),
        ("[fixed]\nv_c = true", "v_c must be a number"),
        ("[fixed]\nv_c = nan", "v_c must lie between"),
        ('[fixed]\nconstraint = "none"', "unknown constraint"),
        ("[targets]", "at least one"),
        ("[targets]\nsd_frist_half = 1", "did you mean 'sd_first_half'"),
        ("[targets]\naccuracy_last_block = 91", "between 0 and 1, not 91"),
        ("[targets]\nsd_first_half = { value = 1, tolerance = 0 }", "tolerance: should be greater"),
        ("[targets]\nsd_first_half = { tolerance = 1 }", "value: is missing"),
        ("[design]\ncategories = 1", "categories: should be greater than or equal to 2"),
        ("[design]\nrepeats = [1, 2]", "a list of 4"),
        ("[design]\nrepeats = 0", "block without trials"),
        ("[design]\nrepeats = 1_000_000_000_000", "exceed the limit"),
        ('task = "classification"', "no human values for classification"),
        ('task = "kittur"', "mlga-distrib can do production or classification"),
        ('method = "likelihood"', "needs a table of trials"),
        ('model = "bounded-observer"\n[design]\nblocks = 2', "has no effect"),
        ('model = "user.py"', "as user.py:NAME"),
        ('model = "user.py:Learner"', "cannot read .*user.py"),
        ("[fixed]\nv_c = [1, 2]", "one value, or 4"),
        ("[fixed]\nlapse = 1.5", "lapse must be 0 or lie between 1e-15 and 1"),
        ("design = 4", "design: should be a table"),
        ("seed = -1", "seed: should be greater"),
        ("seed = 1\nmodel = kfu-local", "not valid TOML.*line 2"),
    ],
)
def test_invalid_study_raises_single_line_error_with_cause(text, message):
    with pytest.raises(InputError, match=message) as raised:
        load_text(text)
    assert "\n" not in str(raised.value)


def test_v_c_may_be_fixed_by_category():
    assert load_study(fixed={"v_c": "1,2,3,4"}).fixed["v_c_3"] == 3


def test_v_c_may_be_searched_by_category():
    ranges = load_study({"model": "kfu-local", "ranges": {"v_c_2": [1, 2]}}).ranges
    assert list(ranges) == ["sigma0", "v_c_1", "v_c_2", "v_c_3", "v_c_4"]


def test_inactive_parameter_is_not_searched():
    assert "eps_practice" not in load_study({"design": {"practice": 0}}).ranges


def test_single_block_has_one_accuracy_target():
    study = load_study({"design": {"blocks": 1}})
    assert list(study.targets) == ["accuracy_first_block", "sd_first_half", "sd_second_half"]


def test_missing_file_is_rejected():
    with pytest.raises(InputError, match=r"missing\.toml: No such file"):
        load_study("missing.toml")


def test_utf_16_file_is_rejected():
    with pytest.raises(InputError, match="not UTF-8"):
        load_text(STUDY_TEXT, "utf-16")


def test_range_override_replaces_fixed_value_of_study():
    study = load_study({"model": "kfu-local", "fixed": {"v_c": 1}}, ranges={"v_c": [1, 2]})
    assert study.ranges["v_c"] == (1, 2)
    assert "v_c" not in study.fixed


@pytest.mark.parametrize(
    ("settings_class", "values", "message"),
    [
        (Study, {"seed": -1}, "^seed: should be greater"),
        (Study, {"search": {"starts": 0}}, r"^search\.starts: should be greater"),
        (Design, {"categories": 1}, "^categories: should be greater"),
    ],
)
def test_settings_constructor_raises_input_error(settings_class, values, message):
    with pytest.raises(InputError, match=message):
        settings_class(**values)


def test_table_path_with_tilde_and_unknown_user_is_literal():
    simulate("kfu-local", design={"blocks": 5, "repeats": 3}, replications=3, out="~nouser.csv")
    assert describe("~nouser.csv").data.participants == 3
    assert describe({"data": {"file": "~nouser.csv"}}).data.participants == 3


def test_plugin_path_with_tilde_and_unknown_user_is_literal():
    shutil.copy(DELTA_RULE, "~nouser.py")
    assert "pull" in load_study(model="~nouser.py:DeltaRule").ranges


KEYS = st.sampled_from(
    [*Study.model_fields, "categories", "repeats", "starts", "v_c", "sd_first_half", "value"]
)
LEAVES = st.integers() | st.floats() | st.booleans() | st.sampled_from(["", "kfu-local", "1"])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=2)
)


@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_arbitrary_settings_raise_input_error_or_round_trip(settings):
    try:
        study = load_study(settings)
    except InputError:
        return
    assert load_study(study.model_dump(mode="json")) == study
