"""One file for each participant."""

import tomllib
from pathlib import Path

import pytest

import catfit
from catfit.errors import InputError
from tests.data.support import (
    SIMILAR_IDS_NOTE,
    assert_matches_table,
    build_standard_table,
    list_paired_responses,
    load_trials,
)

PATTERN = Path("my [data]/*.csv")


def save_by_participant(table, transform=lambda name, trials: trials):
    PATTERN.parent.mkdir(exist_ok=True)
    for name, trials in table.groupby("participant"):
        transform(name, trials).to_csv(PATTERN.with_stem(name), index=False)
    return table


def test_files_of_different_layouts_are_concatenated():
    table = save_by_participant(build_standard_table())
    trials = (
        table[table.participant == "11"].rename(columns=str.upper).assign(note="x").iloc[:, ::-1]
    )
    PATTERN.with_stem("11").write_text("Title\n\n" + trials.to_csv(sep=";", index=False) + "\n")
    PATTERN.with_stem("._11").write_bytes(b"\x00\xff")
    dataset = load_trials(PATTERN)
    assert_matches_table(dataset, table)
    assert (dataset.report.source, dataset.report.dropped) == ("*.csv (3 files)", {"empty": 1})


def save_in_mixed_formats(table):
    writers = {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}
    for (name, trials), suffix in zip(table.groupby("participant"), writers, strict=True):
        Path(f"sub-{name}").mkdir()
        getattr(trials, writers[suffix])(f"sub-{name}/a.{suffix}")
    return table


def test_pattern_matches_directories_and_mixed_formats():
    table = save_in_mixed_formats(build_standard_table())
    assert_matches_table(load_trials(Path("sub-*/a.*")), table)


def test_file_column_may_be_used_in_a_selection():
    save_in_mixed_formats(build_standard_table())
    assert load_trials(Path("sub-*/a.*"), keep={"file": "sub-011/a"}).participants == ["011"]


def test_init_uses_file_names_as_participants():
    table = save_by_participant(
        build_standard_table(), lambda name, trials: trials.drop(columns="participant")
    )
    study_path = catfit.init(PATTERN)
    assert study_path == Path("study.toml")
    assert_matches_table(load_trials(None, **tomllib.loads(study_path.read_text())["data"]), table)


def test_error_names_the_file_and_its_row_numbers():
    save_by_participant(
        build_standard_table(),
        lambda name, trials: trials.replace({"trial": {9: 8 if name == "11" else 9}}),
    )
    with pytest.raises(InputError, match=r"rows 9, 10 of 11\.csv are duplicates"):
        load_trials(PATTERN)


def test_error_in_many_files_names_two_and_counts_the_rest():
    save_by_participant(
        build_standard_table(),
        lambda name, trials: trials.assign(response=trials.response.where(trials.trial < 17, "?")),
    )
    message = r"row 18 of 011\.csv and row 18 of 11\.csv, and in 1 more"
    with pytest.raises(InputError, match=message):
        load_trials(PATTERN)


def test_file_without_a_required_column_is_rejected():
    save_by_participant(
        build_standard_table(),
        lambda name, trials: trials.drop(columns="response") if name == "Zoë" else trials,
    )
    with pytest.raises(InputError, match=r"Zoë\.csv has no column 'response'"):
        load_trials(PATTERN)


def test_pattern_without_a_match_is_rejected():
    save_by_participant(build_standard_table())
    with pytest.raises(InputError, match="no file matches"):
        load_trials(PATTERN.with_suffix(".tsv"))


def test_end_of_file_is_a_gap_without_trial_numbers():
    table = (
        build_standard_table()
        .query("participant == '11' and phase == 'main'")
        .drop(columns="trial")
    )
    table[:6].to_csv("day2.csv")
    table[6:].to_csv("day10.csv")
    actual, single_file = (
        load_trials(source, columns={"trial": ""}).trials for source in (Path("day*.csv"), table)
    )
    assert list_paired_responses(single_file) - list_paired_responses(actual) == {
        tuple(table.response[5:7])
    }
    assert list_paired_responses(actual) < list_paired_responses(single_file)


def test_files_without_trials_are_named():
    table = save_by_participant(build_standard_table())
    header = ",".join(table.columns)
    for name, text in {"a": "", "b": header, "c": f"{header}\n"}.items():
        PATTERN.with_stem(name).write_text(text)
    dataset = load_trials(PATTERN)
    assert_matches_table(dataset, table)
    assert dataset.report.notes == ["There are no trials in a.csv, b.csv, c.csv.", SIMILAR_IDS_NOTE]


def test_decimal_mark_may_differ_by_file():
    table = save_by_participant(build_standard_table())
    trials = table[table.participant == "11"]
    trials.to_csv(PATTERN.with_stem("11"), sep=";", decimal=",", index=False)
    assert_matches_table(load_trials(PATTERN), table)


def test_file_labels_are_unique_despite_equal_stems_and_a_file_column():
    for number, (_, trials) in enumerate(build_standard_table().groupby("participant")):
        trials.drop(columns="participant").assign(file="cat.png").to_csv(f"exp.00{number}")
    study = tomllib.loads(catfit.init("exp.*").read_text())
    assert load_trials(None, **study["data"]).participants == ["exp.000", "exp.001", "exp.002"]
