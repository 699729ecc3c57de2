"""Compressed text, and text in other encodings than UTF-8."""

import gzip
from pathlib import Path

import pytest

from catfit.errors import InputError
from catfit.storage.tables.streams import validate_size
from tests.data.support import assert_matches_table, build_standard_table, load_trials

TABLE = build_standard_table()
TEXT = TABLE.to_csv(index=False)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_common_encoding_needs_no_setting(encoding):
    Path("trials.txt").write_bytes(TEXT.encode(encoding))
    assert_matches_table(load_trials(Path("trials.txt")), TABLE)


def test_ascii_text_in_utf16_is_not_detected_as_utf8():
    table = TABLE.replace("Zoë", "Zoe")
    Path("trials.txt").write_bytes(table.to_csv(index=False).encode("utf-16-le"))
    assert_matches_table(load_trials(Path("trials.txt")), table)


def test_encoding_is_detected_per_file_of_a_pattern():
    Path("a.csv").write_text(TABLE[:40].to_csv(index=False), "utf-8")
    Path("b.csv").write_text(TABLE[40:].to_csv(index=False), "cp1252")
    assert_matches_table(load_trials(Path("*.csv")), TABLE)


@pytest.mark.parametrize("name", ["trials.csv.gz", "TRIALS.CSV.GZ", "trials.tsv.bz2"])
def test_compressed_text_is_read(name):
    TABLE.to_csv(name, index=False, encoding="utf-16-le")
    assert_matches_table(load_trials(Path(name)), TABLE)


def test_file_column_omits_the_compression_suffix():
    for participant, trials in TABLE.groupby("participant"):
        trials.to_csv(f"{participant}.csv.gz")
    assert_matches_table(load_trials(Path("*.csv.gz"), columns={"participant": "file"}), TABLE)


def test_truncated_gzip_is_rejected():
    Path("trials.csv.gz").write_bytes(gzip.compress(TEXT.encode())[:-40])
    with pytest.raises(InputError, match=r"cannot read trials.csv.gz"):
        load_trials(Path("trials.csv.gz"))


def test_size_limit_applies_after_decompression():
    (path := Path("trials.csv.gz")).write_bytes(gzip.compress(b"0" * 2_000_000))
    with pytest.raises(InputError, match="over the limit of 1 MB"):
        validate_size(path, 1_000_000)


def test_compressed_binary_format_is_rejected():
    with pytest.raises(InputError, match=r"decompress trials.xlsx.gz"):
        load_trials(Path("trials.xlsx.gz"))


@pytest.mark.parametrize(("settings", "is_noted"), [({}, True), ({"encoding": "cp1252"}, False)])
def test_assumed_windows_1252_is_noted(settings, is_noted):
    Path("trials.csv").write_text(TEXT, "cp1252")
    notes = load_trials(Path("*.csv"), **settings).report.notes
    assert any("read as Windows-1252" in note for note in notes) == is_noted
