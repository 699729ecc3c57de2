"""File formats, and the variants of each that users save."""

import csv
import io
import re
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from catfit.errors import InputError
from catfit.storage.tables.cells import Cells
from catfit.storage.tables.source import MAX_ARCHIVE_BYTES
from catfit.storage.tables.writing import to_csv
from tests.data.support import (
    SIMILAR_IDS_NOTE,
    assert_matches_table,
    build_standard_table,
    load_trials,
    write_table,
)

TABLE = build_standard_table()
CSV_TEXT = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CSV_TEXT.splitlines(keepends=True)
SEMICOLON_TEXT = CSV_TEXT.replace(",", ";").replace(".", ",")
SPACE_TEXT = TABLE.to_csv(index=False, sep=" ", na_rep="NA")
SHEET_ROWS = [list(TABLE), *TABLE.to_numpy().tolist()]
TEXT_VARIANTS = {
    "clean": CSV_TEXT,
    "tabs": CSV_TEXT.replace(",", "\t"),
    "spaces": SPACE_TEXT,
    "aligned": TABLE.to_string(index=False),
    "semicolons and decimal commas": SEMICOLON_TEXT,
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "byte-order mark": "\ufeff" + CSV_TEXT,
    "accents stored both ways": CSV_TEXT.replace("ë", "e\u0308", 3),
    "CRLF": CSV_TEXT.replace("\n", "\r\n"),
    "CR": CSV_TEXT.replace("\n", "\r"),
    "headers": HEADER.upper().replace(",", " , ") + "".join(LINES),
    "padded cells": CSV_TEXT.replace(",", ", "),
    "empty rows": "\n" + HEADER + "\n" + ",,,,,,\n".join(LINES) + "\n \n",
    "title": "Experiment 1, trial by trial\n\n" + CSV_TEXT,
    "padded title": "Experiment 1;;;;;;\n;;;;;;\n" + SEMICOLON_TEXT,
    "shuffled": TABLE.sample(frac=1, random_state=0).to_csv(index=False),
    "index column": TABLE.to_csv(),
    "R's row names": SPACE_TEXT.split("\n")[0]
    + "".join(f'\n"{number}" {line}' for number, line in enumerate(SPACE_TEXT.splitlines()[1:], 1)),
    "a comma after the header": CSV_TEXT.replace("\n", ",\n", 1),
    "a comma after each trial": HEADER + "".join(LINES).replace("\n", ",\n"),
    "a line break in a name": TABLE.assign(**{"time\n(ms)": 1}).to_csv(index=False),
    "line breaks in cells": TABLE.assign(note='slow,\n"very" slow').to_csv(index=False),
    "semicolons in cells": TABLE.assign(agent="Mozilla (X11; Linux; x64)").to_csv(index=False),
    "a list in a cell": TABLE.assign(note="I tried:\na,b,c,d,e,f,g,h").to_csv(index=False),
    "R's row names, and an empty column": HEADER.replace("\n", ",note\n")
    + "".join(f'"{number}",{line[:-1]},\n' for number, line in enumerate(LINES, 1)),
    "a huge cell": TABLE.assign(track=["1\n" + "2" * 200_000, *"x" * 50]).to_csv(index=False),
    "metadata above": "Room,12,,,,,\nStarted,2020,5,,,,\n" + CSV_TEXT,
    "no last newline": CSV_TEXT.rstrip(),
}


def write_workbook(*sheets):
    workbook = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = workbook.create_sheet(f"s{number}")
        for row in rows:
            sheet.append([None if cell != cell else cell for cell in row])
    workbook.save("trials.xlsx")
    return Path("trials.xlsx")


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_give_the_same_trials(variant):
    assert_matches_table(load_trials(write_table(TEXT_VARIANTS[variant])), TABLE)


@pytest.mark.parametrize("task", ["production", "classification"])
def test_every_format_gives_the_standard_table_without_settings(task):
    table = build_standard_table(task)
    table.to_parquet("trials.parquet")
    sheet = write_workbook([["A title"], [], list(table), *table.to_numpy().tolist()])
    text = write_table(table.to_csv(index=False))
    frames = table, table.astype({"phase": "category", "target": float}), pa.table(table)
    frames += (table.set_index(["participant", "block"]), table[::-1].rename_axis("Trial"))
    datasets = [load_trials(source) for source in (text, sheet, Path("trials.parquet"), *frames)]
    for dataset in datasets:
        assert_matches_table(dataset, table)
        assert (dataset.task, dataset.trials.category_count) == (task, 3)
        assert dataset.participants == ["011", "11", "Zoë"]
        assert dataset.report.notes == [SIMILAR_IDS_NOTE]
    assert len({dataset.settings.sha256 for dataset in datasets}) == 1


@pytest.mark.parametrize(
    "build_labels",
    [
        lambda codes: pa.array([bytes([200 + code] * 16) for code in codes.tolist()], pa.uuid()),
        lambda codes: pa.array(pd.cut(codes, 3)),
        lambda codes: pa.DictionaryArray.from_arrays(codes, pa.array([*"abc"], pa.string_view())),
    ],
    ids=["uuid", "interval", "view"],
)
def test_labels_may_have_unusual_arrow_types(build_labels):
    table = pa.table(TABLE.drop(columns="participant"))
    dataset = load_trials(
        table.append_column("participant", build_labels(pd.factorize(TABLE.participant)[0]))
    )
    assert dataset.trials.lengths.tolist() == [17] * 3


HEADERLESS_TEXT = SPACE_TEXT.split("\n", 1)[1]


def test_names_replace_a_missing_header():
    assert_matches_table(load_trials(write_table(HEADERLESS_TEXT), names=list(TABLE)), TABLE)


def test_missing_header_is_rejected():
    with pytest.raises(InputError, match="no column 'participant'"):
        load_trials(write_table(HEADERLESS_TEXT))


def test_wrong_number_of_names_is_rejected():
    with pytest.raises(InputError, match=r"6 names, but .* 7 columns"):
        load_trials(write_table(HEADERLESS_TEXT), names=list(TABLE)[1:])


def test_sparse_first_trials_are_not_a_title():
    table = (
        build_standard_table()[:17]
        .drop(columns="stimulus")
        .assign(a=1, b=1, c=1, d=1, e=1)
        .astype(object)
    )
    table.loc[:2, [*"abcde"]] = None
    path = write_table(table.to_csv(index=False, header=False))
    assert (
        load_trials(
            path, names=list(table), practice={}, task="production", drop={"phase": "practice"}
        ).report.rows
        == 17
    )


def test_trials_above_the_header_are_rejected():
    with pytest.raises(InputError, match="trials in rows 1, 2, 3, above its header in row 4"):
        load_trials(write_table("".join([*LINES[:3], HEADER, *LINES[3:]])))


def test_metadata_row_above_header_is_dropped():
    dataset = load_trials(write_table("room,age,day,a,b,c,d\n7,23,1,2,1,1,1\n\n" + CSV_TEXT))
    assert_matches_table(dataset, TABLE)
    assert dataset.report.dropped == {"above the header": 1}


def test_footer_is_dropped_and_counted():
    dataset = load_trials(write_table(CSV_TEXT + "END OF FILE\n\n"))
    assert_matches_table(dataset, TABLE)
    assert dataset.report.dropped == {"below the trials": 1, "empty": 1}


@pytest.mark.parametrize("text", ["END OF FILE\n" + LINES[0], "END\nOF FILE\n", "011\n"])
def test_short_row_that_is_not_a_footer_is_rejected(text):
    with pytest.raises(InputError, match=r"row 53 .* has 1 cells"):
        load_trials(write_table(CSV_TEXT + text))


def test_header_without_a_name_for_row_names_is_rejected():
    with pytest.raises(InputError, match=r"7 names for 8 columns; .* R's row names"):
        load_trials(
            write_table(
                HEADER + "".join(f"{number},{line}" for number, line in enumerate(LINES, 1))
            )
        )


def test_ditto_marks_are_rejected():
    with pytest.raises(InputError, match="quotation mark in row 3"):
        load_trials(
            write_table(
                'participant,trial,note,target,response\n1,1,tired,1,1.5\n1,2,",2,2.5\n1,3,",1,1.5\n1,4,,2,2.5\n'
            )
        )


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize("column_index", [0, 3, 7])
def test_stray_quote_is_rejected(column_index, is_closed):
    table = TABLE.copy()
    table.insert(column_index, "note", "fine")
    table.loc[[20, 30], "note"] = '"too fast', 'screen 24"' if is_closed else "fine"
    with pytest.raises(InputError, match=r"quotation mark in row 22 .* not closed"):
        load_trials(write_table(table.to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONE)))


def test_merged_cells_apply_to_all_their_rows():
    path = write_workbook(SHEET_ROWS)
    workbook = openpyxl.load_workbook(path)
    for first_row in (2, 19, 36):
        workbook["s0"].merge_cells(f"A{first_row}:A{first_row + 16}")
        workbook["s0"].merge_cells(f"C{first_row}:C{first_row + 4}")
    workbook.save(path)
    assert_matches_table(load_trials(path), TABLE)


def test_decimal_setting_does_not_apply_to_numeric_cells():
    assert_matches_table(load_trials(write_workbook(SHEET_ROWS), decimal=","), TABLE)


def write_open_document(row_span):
    cell = f'<table:table-cell table:number-rows-spanned="{row_span}" office:value-type="string">'
    rows = "".join(
        "<table:table-row>"
        + "".join(f"{cell}<text:p>{value}</text:p></table:table-cell>" for value in row)
        + "</table:table-row>"
        for row in csv.reader([HEADER, *LINES])
    )
    with ZipFile("trials.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    return Path("trials.ods")


def test_open_document_is_read():
    assert_matches_table(load_trials(write_open_document(row_span=1)), TABLE)


def test_open_document_with_merged_rows_is_rejected():
    with pytest.raises(InputError, match="merged over rows"):
        load_trials(write_open_document(row_span=17))


def test_sheet_of_notes_is_skipped():
    assert_matches_table(
        load_trials(write_workbook([["notes"], ["trial", "its number"]], SHEET_ROWS)), TABLE
    )


def test_sheet_setting_selects_a_sheet():
    assert_matches_table(load_trials(write_workbook(SHEET_ROWS[:9], SHEET_ROWS), sheet="s1"), TABLE)


@pytest.mark.parametrize(
    ("sheet", "message"), [(None, "sheets s0, s1"), ("S1", "did you mean 's1'")]
)
def test_ambiguous_or_unknown_sheet_is_rejected(sheet, message):
    with pytest.raises(InputError, match=message):
        load_trials(write_workbook(SHEET_ROWS[:9], SHEET_ROWS), sheet=sheet)


def test_undeclared_regional_encoding_is_rejected():
    Path("trials.csv").write_text(CSV_TEXT.replace("Zoë", "ボール"), "shift_jis")
    with pytest.raises(InputError, match="encoding"):
        load_trials(Path("trials.csv"))


def test_declared_encoding_is_decoded():
    Path("trials.csv").write_text(CSV_TEXT, "cp1252")
    assert_matches_table(load_trials(Path("trials.csv"), encoding="cp1252"), TABLE)


def write_responses(first, second):
    return write_table(f"participant;trial;target;response\na;1;1;{first}\na;2;2;{second}\n")


def test_comma_before_three_digits_is_rejected():
    with pytest.raises(InputError, match="decimal commas or thousands separators in rows 2, 3"):
        load_trials(write_responses("1,250", "2,500"))


def test_decimal_setting_resolves_an_ambiguous_comma():
    dataset = load_trials(write_responses("1,250", "2,500"), decimal=",")
    assert dataset.trials.response.tolist() == [1.25, 2.5]


def test_point_before_three_digits_is_rejected_beside_hundreds():
    with pytest.raises(InputError, match="decimal points or thousands separators in row 3"):
        load_trials(write_responses("950", "1.120"), borders=[0, 1000, 2000])


def test_decimal_setting_resolves_an_ambiguous_point():
    dataset = load_trials(write_responses("950", "1.120"), borders=[0, 1000, 2000], decimal=".")
    assert dataset.trials.response.tolist() == pytest.approx([1.95, 1.00112])


def test_point_before_three_digits_is_decimal_beside_small_numbers():
    assert load_trials(write_responses("2", "1.120"), "production").trials.response.tolist() == [
        2,
        1.12,
    ]


def build_table_with_timeouts(code):
    table = build_standard_table("classification").drop(columns="stimulus").query("phase == 'main'")
    return table.assign(response=table.response.mask(table.trial % 4 == 0, code))


def test_undeclared_timeout_code_makes_the_task_ambiguous():
    with pytest.raises(InputError, match=r"75% of the responses .* such as 0 .* set task"):
        load_trials(build_table_with_timeouts(0))


def test_task_is_inferred_without_invalid_responses():
    dataset = load_trials(build_table_with_timeouts(0), invalid=[0], stimuli="centres")
    assert dataset.task == "classification"


def test_invalid_code_matches_a_float32_column():
    table = build_table_with_timeouts(9.99).astype({"response": "float32"})
    assert load_trials(table, "production", invalid=[9.99]).report.scored == 27


def test_response_label_may_spell_a_missing_value():
    table = build_standard_table("classification").query("phase == 'main'")
    table = table.assign(response=table.response.map({1: "ba", 2: "da", 3: "na"}))
    assert (
        load_trials(table, categories=[1, 2, 3], responses=["ba", "da", "na"]).report.scored == 36
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (LINES[7], "rows 12, 56 are duplicates"),
        ("x,1,main,1,7,,1.5\n", "unknown label '7' in row 56"),
        ("x,1,main,1,1,,fast\n", "'fast', not a number, in row 56"),
        ("x,1,main,1,1,,inf\n", "infinite number in row 56"),
        ('x,1,main,1,1,,"1,5"\n', "decimal points, but a comma in row 56"),
        ("x,1.5,main,1,1,,1.5\n", "'1.5' in row 56"),
        (",1,main,1,1,,1.5\n", "'participant' has a missing value in row 56"),
        ("x,1,main,1,1,,1,5\n", "row 56 of trials.csv has 8 cells"),
    ],
)
def test_errors_name_row_numbers_of_the_file(row, message):
    path = write_table("Title\n" + HEADER + "\n \n" + "".join(LINES) + row)
    with pytest.raises(InputError, match=re.escape(message)):
        load_trials(path, categories=[1, 2, 3])


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("text", ["", HEADER, HEADER.strip(), "\0\1\2"])
def test_file_without_trials_is_rejected(name, text):
    with pytest.raises(InputError):
        load_trials(write_table(text, name))


def test_oversized_spreadsheet_is_rejected():
    with Path("huge.xlsx").open("wb") as file:
        file.truncate(MAX_ARCHIVE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 200 MB"):
        load_trials(Path("huge.xlsx"))


def test_too_many_rows_are_rejected_before_cells_are_built(monkeypatch):
    monkeypatch.setattr(Cells, "__init__", None)
    monkeypatch.setattr("catfit.storage.tables.source.MAX_ROWS", 50)
    TABLE.to_parquet("trials.parquet")
    for source in (TABLE, Path("trials.parquet"), write_table(CSV_TEXT)):
        with pytest.raises(InputError, match="limit of 50 rows"):
            load_trials(source)


@pytest.mark.parametrize(
    "data_type", [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())], ids=str
)
def test_exported_formulas_are_escaped(data_type):
    names = ["=1+1", "+1", "-1", "@a", "\t=1", 'a,"b"', "011"]
    table = pa.table({"=name": pa.array(names, data_type), "x": [-1.5] * 7, "list": [[1]] * 7})
    header, *rows = csv.reader(io.StringIO(to_csv(table).decode()))
    assert header == ["'=name", "x"]
    assert rows == [[name, "-1.5"] for name in [f"'{value}" for value in names[:5]] + names[5:]]


@pytest.mark.parametrize("line_count", [2, 7, 60])
@pytest.mark.parametrize("column_index", [0, 3, 7])
def test_every_row_may_have_a_multiline_cell(column_index, line_count):
    table = build_standard_table()
    table_with_html = table.copy()
    table_with_html.insert(
        column_index, "html", "\n".join(['<p style="a;b">one, two</p>'] * line_count)
    )
    assert_matches_table(load_trials(write_table(table_with_html.to_csv(index=False))), table)


@pytest.mark.parametrize("encoding", ["hex", "rot13", "zlib", "utf-9", "a\0"])
def test_codec_that_is_not_a_text_encoding_is_rejected(encoding):
    with pytest.raises(InputError, match="not a text encoding"):
        load_trials(write_table(CSV_TEXT), encoding=encoding)
