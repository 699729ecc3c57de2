"""Tables saved by MATLAB."""

import struct
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from catfit.errors import InputError
from tests.data.support import assert_matches_table, build_standard_table, load_trials

TABLE = build_standard_table()
VECTORS = {name: column.to_numpy() for name, column in TABLE.items()}
PATH = Path("trials.mat")


def append_object(variable_name, class_name):
    """Append a reference to an instance of a MATLAB class, which savemat cannot write."""

    def pack_element(data_type, content):
        return struct.pack("=II", data_type, len(content)) + content + bytes(-len(content) % 8)

    def pack_flags(array_class):
        return pack_element(6, struct.pack("=II", array_class, 0))

    shape, values = pack_element(5, struct.pack("=ii", 1, 1)), pack_element(6, bytes(4))
    metadata = pack_element(14, pack_flags(13) + shape + pack_element(1, b"") + values)
    names = b"".join(pack_element(1, name.encode()) for name in (variable_name, "MCOS", class_name))
    PATH.write_bytes(PATH.read_bytes() + pack_element(14, pack_flags(17) + names + metadata))


@pytest.mark.parametrize("orientation", ["row", "column"])
def test_vectors_in_the_workspace_are_columns(orientation):
    savemat(PATH, VECTORS | {"borders": np.arange(4)}, oned_as=orientation, do_compression=True)
    assert_matches_table(load_trials(PATH), TABLE)


def test_scalar_in_a_nested_struct_is_broadcast_to_every_trial():
    vectors = {name: values[:17] for name, values in VECTORS.items()}
    savemat(PATH, {"experiment": {"data": vectors | {"participant": "011"}}})
    assert_matches_table(load_trials(PATH), TABLE[:17])


def test_struct_array_has_a_row_for_each_element():
    records = np.empty(len(TABLE), [(name, object) for name in TABLE])
    for index, row in enumerate(TABLE.itertuples(index=False)):
        records[index] = tuple(np.empty((0, 0)) if cell != cell else cell for cell in row)
    savemat(PATH, {"trials": records})
    assert_matches_table(load_trials(PATH), TABLE)


def test_matrix_takes_its_columns_from_names():
    trials = TABLE.query("participant == '11' and phase == 'main'")
    names = ["participant", "trial", "block", "target", "response"]
    savemat(PATH, {"data": trials[names].to_numpy(float)})
    assert_matches_table(load_trials(PATH, names=names), trials)


def test_several_matlab_tables_need_sheet():
    savemat(PATH, {"pilot": VECTORS, "main": VECTORS})
    with pytest.raises(InputError, match="tables pilot, main; choose one with sheet"):
        load_trials(PATH)
    assert_matches_table(load_trials(PATH, sheet="main"), TABLE)


def test_table_class_error_suggests_writetable():
    savemat(PATH, {"borders": np.arange(4)})
    append_object("trials", "table")
    with pytest.raises(InputError, match=r"class such as table.*writetable"):
        load_trials(PATH)


def test_string_column_error_suggests_cellstr():
    savemat(PATH, {name: values for name, values in VECTORS.items() if name != "participant"})
    append_object("participant", "string")
    with pytest.raises(InputError, match=r"'participant' in trials.mat .*cellstr"):
        load_trials(PATH)


def test_version_73_error_suggests_version_7():
    PATH.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(512))
    with pytest.raises(InputError, match=r"v7\.3.*save them as a struct with -v7"):
        load_trials(PATH)
