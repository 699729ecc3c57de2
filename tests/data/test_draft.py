"""The study that `catfit init` drafts for a table."""

import re
import tomllib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import catfit
from catfit.config.data import Data, Observer
from catfit.data.draft import draft_study
from catfit.errors import InputError
from tests.data.support import (
    SIMILAR_IDS_NOTE,
    assert_matches_table,
    build_standard_table,
    load_trials,
    write_table,
)
from tests.support import run_command

SPECIAL_STRINGS = ['a"b', "back\\slash", "two\nlines = 1", "[table]", "# '''", "\x7f\x01\u2028😀x"]


def draft_and_load(path, **settings):
    text = draft_study(path, path.name)
    study = tomllib.loads(text)
    return study, load_trials(None, study.get("task"), **study["data"] | settings)


@pytest.mark.parametrize("task", ["production", "classification"])
@pytest.mark.parametrize(
    "names",
    [
        None,
        ["Subject ID", "trial_no", "Stage", "blk", "Cat", "stim", "RESP"],
        ["Subject", "Trial", "Phase", "Block", "Line.CRESP", "Stim", "Line.RESP"],
        ["Participant Private ID", "Trial Number", "phase", "block", "ANSWER", "stim", "Response"],
    ],
)
def test_conventional_table_loads_as_drafted(task, names):
    table = build_standard_table(task)
    study, dataset = draft_and_load(write_table(table.to_csv(index=False, header=names or True)))
    assert study["task"] == task
    assert_matches_table(dataset, table)


def test_psychopy_table_loads_as_drafted():
    rows = [
        [
            "start.keys",
            "corrAns",
            "trials.thisTrialN",
            "trials.thisN",
            "key_resp.keys",
            "participant",
        ]
    ]
    rows += [["space", "", "", "", "", "p"]]
    rows += [
        ["", "fj"[index % 2], index % 2, index, "None" if index == 3 else "f", "p"]
        for index in range(6)
    ]
    dataset = draft_and_load(write_table(rows), categories=["f", "j"], stimuli="centres")[1]
    assert dataset.trials.target.tolist() == [1, 2] * 3
    assert dataset.trials.valid.tolist() == [index != 3 for index in range(6)]
    assert dataset.report.dropped == {"not trials": 1}


def test_file_without_a_header_gets_generated_names():
    lines = [
        f"sub1 trl{index:02} stim{index % 11} rsp{index % 11 if index else 13}\n"
        for index in range(22)
    ]
    study, dataset = draft_and_load(write_table("".join(lines), "trials.txt"), stimuli="centres")
    assert len(study["data"]["names"]) == 4
    assert study["data"]["invalid"] == ["rsp13"]
    assert dataset.trials.target.tolist() == [*range(1, 12)] * 2
    assert (dataset.trials.response == dataset.trials.target)[1:].all()


def test_integer_and_decimal_spellings_are_one_category():
    table = build_standard_table("classification").query("phase == 'main'").astype({"target": str})
    table.loc[table.participant == "11", "target"] += ".0"
    dataset = draft_and_load(write_table(table.to_csv(index=False)))[1]
    assert (dataset.trials.category_count, dataset.report.notes) == (3, [SIMILAR_IDS_NOTE])


def test_similar_categories_are_noted():
    labels = ["big", "small", "Big"]
    rows = [["s", index, label, label] for index, label in enumerate(labels)]
    dataset = draft_and_load(
        write_table([["participant", "trial", "target", "response"], *rows]),
        categories=sorted(labels),
        stimuli="centres",
    )[1]
    assert "In the column 'target', 'Big' and 'big' count as different." in dataset.report.notes


def save_shift_jis():
    build_standard_table().replace("Zoë", "ボール").to_csv("trials.txt", encoding="shift_jis")
    return "trials.txt"


def save_two_sheets():
    with pd.ExcelWriter("trials.xlsx") as workbook:
        build_standard_table()[:20].to_excel(workbook, sheet_name="pilot")
        build_standard_table().to_excel(workbook, sheet_name="all")
    return "trials.xlsx"


@pytest.mark.parametrize(
    ("save_table", "option"), [(save_shift_jis, "--encoding"), (save_two_sheets, "--sheet")]
)
def test_error_names_the_missing_option(save_table, option):
    with pytest.raises(InputError, match=option):
        catfit.init(save_table())


@pytest.mark.parametrize(
    ("save_table", "arguments"),
    [(save_shift_jis, ["--encoding", "shift_jis"]), (save_two_sheets, ["--sheet", "all"])],
)
def test_command_line_option_is_written_to_the_draft(save_table, arguments):
    run_command("init", save_table(), *arguments, "--out", "study.toml")
    dataset = load_trials(None, **tomllib.loads(Path("study.toml").read_text())["data"])
    assert dataset.trials.target.tolist() == build_standard_table().target.tolist()


def test_special_characters_in_names_and_labels_are_escaped():
    rows = [
        ["s", index, label, label, *SPECIAL_STRINGS] for index, label in enumerate(SPECIAL_STRINGS)
    ]
    extra_names = [name.replace("\n", " ") + "!" for name in SPECIAL_STRINGS]
    path = write_table([['subj"', "trial", "cat", "resp", *extra_names], *rows])
    study, dataset = draft_and_load(path, categories=SPECIAL_STRINGS, stimuli="centres")
    assert set(study) == {"data"}
    assert dataset.report.scored == len(SPECIAL_STRINGS)


@pytest.mark.parametrize("file_name", SPECIAL_STRINGS)
def test_special_characters_in_the_file_name_are_escaped(file_name):
    text = draft_study(write_table(build_standard_table().to_csv()), file_name)
    assert tomllib.loads(text)["data"]["file"] == file_name


def test_draft_marks_every_guess():
    text = draft_study(write_table(build_standard_table().to_csv(index=False)), "trials.csv")
    unmarked_lines = [
        line for line in re.findall(r"^\w+ = .*", text, re.M) if "# a guess" not in line
    ]
    assert unmarked_lines == ['file = "trials.csv"']


def test_draft_lists_the_phases():
    assert 'phase: "main", "practice"' in draft_study(
        write_table(build_standard_table().to_csv()), "trials.csv"
    )


def test_unread_parquet_columns_may_have_any_name_and_type():
    table = build_standard_table()
    table.assign(**dict.fromkeys(SPECIAL_STRINGS, "x"), clicks=[[1]] * len(table)).to_parquet(
        "t.parquet"
    )
    assert_matches_table(draft_and_load(Path("t.parquet"))[1], table)


def test_unrecognized_required_column_is_marked():
    text = draft_study(write_table("a,b,b,\n1,2,3,4\n"), "trials.csv")
    assert "task" not in tomllib.loads(text)
    assert '# target = "..."  # needed' in text


def test_commented_examples_are_valid_and_cover_every_setting():
    text = draft_study(write_table("a,b,b,\n1,2,3,4\n"), "trials.csv")
    study = tomllib.loads(re.sub(r"^# (\w+ = |\[)", r"\1", text, flags=re.M))
    assert set(study["data"]) == set(Data.model_fields) - {"names", "sha256"}
    del study["data"]["choices"]  # it excludes resolution
    Data.parse(study["data"])
    Observer.parse(study["observer"])


def test_second_psychopy_loop_is_not_marked_as_not_trials():
    rows = [["participant", "trials.thisN", "trials_2.thisN", "corrAns", "key_resp.keys"]]
    rows += [["a", "", "", "", ""]] + [
        ["a", index, "", "fj"[index % 2], "f"] for index in range(1200)
    ]
    rows += [["b", "", index, "fj"[index % 2], "f"] for index in range(10)]
    assert "not_trials" not in tomllib.loads(draft_study(write_table(rows), "trials.csv"))["data"]


def test_footer_in_an_unread_column_needs_no_setting():
    table = build_standard_table().assign(event=1)[["event", *build_standard_table().columns]]
    assert_matches_table(
        draft_and_load(write_table(table.to_csv(index=False) + "END OF FILE,,,,,,,\n"))[1], table
    )


@pytest.mark.parametrize(
    ("columns", "response"),
    [
        ({"answer": "ABAB", "key_resp.keys": "ABBB"}, "key_resp.keys"),
        ({"confidence.response": "1232", "key_resp.keys": ["A", "", "B", "B"]}, None),
        ({"next.keys": ["space"] * 4, "slider.response": "1232"}, None),
        ({"break.keys": ["s", "", "", ""], "answer": "ABAB"}, None),
        ({"break.keys": ["s", "", "", ""], "key_resp.keys": "ABBB"}, "key_resp.keys"),
        ({"answer": "ABBB"}, "answer"),
    ],
)
def test_response_column_is_not_the_answer_key_or_another_question(columns, response):
    table = pd.DataFrame(
        {name: list(values) for name, values in {"category": "ABAB", **columns}.items()}
    )
    study = tomllib.loads(draft_study(write_table(table.to_csv(index=False)), "trials.csv"))
    assert study["data"]["columns"].get("response") == response


def test_order_of_word_labels_is_left_to_the_user():
    labels = ["low", "medium", "high"] * 4
    table = pd.DataFrame(
        {"participant": 1, "trial": range(12), "target": labels, "response": labels}
    )
    study = tomllib.loads(draft_study(write_table(table.to_csv(index=False)), "trials.csv"))
    with pytest.raises(InputError, match=r'not evident \(high, low, medium\).* categories = \["'):
        load_trials(None, **study["data"])


def test_stimuli_are_left_to_the_user():
    table = (
        build_standard_table("classification")
        .query("phase == 'main'")
        .rename(columns={"stimulus": "x"})
    )
    text = draft_study(write_table(table.to_csv(index=False)), "trials.csv")
    assert "name their column as stimulus, or set stimuli" in text
    with pytest.raises(InputError, match="stimuli are not stated"):
        load_trials(None, **tomllib.loads(text)["data"])


@pytest.mark.parametrize("id_column", ["participant", "worker_token"])
@pytest.mark.parametrize("has_duplicate_trials", [False, True])
def test_draft_shows_no_personal_values(id_column, has_duplicate_trials):
    for name in ("secret1", "secret2"):
        trials = (
            build_standard_table()
            .query("participant == '11' and phase == 'main'")
            .drop(columns=["phase", "participant"])
        )
        trials = trials.assign(**{id_column: name}, email=f"{name}@example.invalid", stage="secret")
        trials.assign(trial=1 if has_duplicate_trials else trials.trial).to_csv(f"{name}.csv")
    text = catfit.init("*.csv").read_text()
    assert '"email"' in text
    assert "secret" not in text


def test_paths_may_begin_with_a_tilde_that_names_no_user():
    build_standard_table().to_csv("./~no-such-user.csv", index=False)
    study = catfit.init("~no-such-user.csv", "~no-such-user.toml")
    assert tomllib.loads(study.read_text())["data"]["file"] == "~no-such-user.csv"


def test_missing_path_that_begins_with_a_tilde_is_rejected():
    with pytest.raises(InputError, match=r"cannot read ~no-such-user/trials\.csv"):
        catfit.init("~no-such-user/trials.csv")


def test_prolific_id_is_the_participant():
    table = build_standard_table().rename(columns={"participant": "PROLIFIC_PID"})
    assert draft_and_load(write_table(table.to_csv(index=False)))[1].report.participants == 3


def test_unrecognized_participant_column_is_left_blank_and_logged(caplog):
    table = build_standard_table().rename(columns={"participant": "token"})
    text = draft_study(write_table(table.to_csv(index=False)), "trials.csv")
    assert "participant" not in tomllib.loads(text)["data"]["columns"]
    assert "# TO FILL IN: participant under [data.columns]" in text
    assert caplog.messages[0].startswith("To fill in: participant under [data.columns]")


def test_complete_draft_logs_nothing(caplog):
    draft_study(write_table(build_standard_table().to_csv(index=False)), "trials.csv")
    assert not caplog.messages


def test_pattern_without_headers_is_drafted_as_one_of_its_files():
    for number in (1, 2):
        write_table("".join(f"{i}\t{i % 2}\t0.{number}{i}\n" for i in range(9)), f"s{number}.txt")
    text = draft_study(Path("s*.txt"), "s*.txt")
    data = tomllib.loads(text)["data"]
    assert data["names"] == ["column1", "column2", "column3"]
    assert data["columns"]["participant"] == "file"
    assert "The table has 18 rows" in text


def test_study_is_named_without_the_compression_suffix():
    build_standard_table().to_csv("trials.csv.gz")
    assert catfit.init("trials.csv.gz").name == "trials.toml"


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
def test_table_in_memory_is_drafted_without_a_file(convert):
    table = build_standard_table()
    frame = convert(table.rename(columns={"participant": "Subject"}).assign(clicks=[[1]] * 51))
    study = tomllib.loads(catfit.init(frame).read_text())
    assert "file" not in study["data"]
    assert_matches_table(load_trials(frame, study["task"], **study["data"]), table)
