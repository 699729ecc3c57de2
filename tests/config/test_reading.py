"""Reading a study file."""

from pathlib import Path

import pytest

from catfit.config.reading import read_study
from catfit.errors import InputError


@pytest.mark.parametrize("file", [r"data\s1.csv", r"C:\Users\a.csv"])
def test_backslash_in_path_error_suggests_forward_slashes(file):
    Path("study.toml").write_text(f'[data]\nfile = "{file}"\n')
    with pytest.raises(InputError, match="separate directories with /"):
        read_study("study.toml")
