import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.store.files import file_name, replacing, write_csv


@given(st.text() | st.sampled_from(["../a", "..", "NUL", "a/b", "a\\b", "-rf", ""]), st.text())
def test_any_text_gives_a_harmless_and_distinct_file_name(text, other):
    name = file_name(text)
    assert Path(name).name == name and name[0] not in ".-" and name.upper() != "NUL"
    assert not set(name) & set('\\/:*?"<>|\0\n') and len(name.encode()) < 240
    assert (name == file_name(other)) == (text == other)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["@x", "y", "z"], [["=1+1", -2.5, None]])
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [["'@x", "y", "z"], ["'=1+1", "-2.5", ""]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(RuntimeError), replacing(tmp_path / "a") as partial:
        partial.write_text("half")
        raise RuntimeError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
