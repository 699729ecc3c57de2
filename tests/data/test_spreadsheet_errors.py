"""Error values and uncalculated formulas are never read as empty cells."""

from pathlib import Path
from zipfile import ZipFile

import pytest

from catfit.errors import InputError
from tests.data.support import assert_matches_table, build_standard_table, load_trials

TABLE = build_standard_table()


def save_with_cells(suffix, column, value, table=TABLE, indices=(6, 7)):
    """Put `value` in rows 8 and 9. openpyxl stores #REF! as an error, =1 as a formula."""
    table = table.astype(object)
    table.loc[list(indices), column] = value
    path = Path(f"trials.{suffix}")
    (table.to_excel if suffix == "xlsx" else table.to_csv)(path, index=False)
    return path


def replace_in_sheet(path, old, new):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = (
        parts["xl/worksheets/sheet1.xml"].replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
    )
    assert old in sheet
    with ZipFile(path, "w") as archive:
        for name, content in (
            parts | {"xl/worksheets/sheet1.xml": sheet.replace(old, new)}
        ).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
@pytest.mark.parametrize("task", ["production", "classification"])
@pytest.mark.parametrize("column", ["response", "stimulus", "target", "phase", "participant"])
def test_error_value_is_rejected_with_its_rows(column, task, suffix):
    path = save_with_cells(suffix, column, "#REF!", build_standard_table(task))
    with pytest.raises(
        InputError, match=rf"'{column}' holds .*'#REF!'.* in rows 8, 9; .* formulas"
    ):
        load_trials(path, task)


def test_error_value_in_a_filter_column_is_rejected():
    path = save_with_cells("xlsx", "group", "#DIV/0!", TABLE.assign(group="a"))
    with pytest.raises(InputError, match="'group' holds '#DIV/0!' in rows 8, 9"):
        load_trials(path, keep={"group": "a"})


@pytest.mark.parametrize("settings", [{"invalid": "#REF!"}, {"drop": {"response": "#REF!"}}])
def test_error_value_that_the_study_lists_is_not_scored(settings):
    assert load_trials(save_with_cells("xlsx", "response", "#REF!"), **settings).report.scored == 34


def test_not_available_is_a_missing_value():
    assert load_trials(save_with_cells("xlsx", "response", "#N/A")).report.scored == 34


@pytest.mark.parametrize("value", ["#REF!", "=1+1"])
def test_columns_that_are_not_read_may_contain_errors(value):
    assert_matches_table(
        load_trials(save_with_cells("xlsx", "rt", value, TABLE.assign(rt=1))), TABLE
    )


@pytest.mark.parametrize("stored_value", [b"<v />", b"<v>0</v>"])
@pytest.mark.parametrize("column", ["response", "phase"])
def test_uncalculated_formula_is_rejected_with_its_rows(column, stored_value):
    path = replace_in_sheet(save_with_cells("xlsx", column, "=1+1"), b"<v />", stored_value)
    with pytest.raises(InputError, match=rf"'{column}' .* in rows 8, 9; .* never calculated"):
        load_trials(path)


def test_calculated_formula_gives_its_value():
    path = replace_in_sheet(save_with_cells("xlsx", "response", "=1+1"), b"<v />", b"<v>2</v>")
    assert load_trials(path).trials.response[6:8].tolist() == [2, 2]


def test_formula_that_gives_empty_text_is_a_missing_value():
    path = replace_in_sheet(save_with_cells("xlsx", "response", '=""'), b"><f>", b' t="str"><f>')
    assert load_trials(path).report.scored == 34
