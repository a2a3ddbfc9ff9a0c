"""The same three fixes, in the forms that collars and spreadsheets give them."""

import gzip
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from rovedist.study import limits
from rovedist.study.load import load_study

CLEAN = """animal,time,x,y
a,2020-01-13 00:00,500105.5,4999895.5
a,2020-01-13 06:00,500125.5,4999885.5
a,2020-01-13 12:00,500155.5,4999905.5
"""
CELLS = [(10, 10), (11, 12), (9, 15)]
TIMES = ["2020-01-13T00:00:00", "2020-01-13T06:00:00", "2020-01-13T12:00:00"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
FORMS = {
    "clean": CLEAN,
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(" ", "T").replace(",", "  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "points for thousands": EUROPEAN.replace("500", "500.").replace("4999", "4.999."),
    "spaces for thousands": EUROPEAN.replace("500", "500\u00a0").replace("4999", "4 999 "),
    "title": "sep=,\nDeer x y,,\n,,,\n" + CLEAN,
    "units": f"{HEADER}\n,UTC,m,m\n{BODY}",
    "empty rows": f"{HEADER}\n\n,,,\n  \n{BODY},,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "capitals": f"Animal ID , TIMESTAMP,Easting (m),Northing (m)\n{BODY}",
    "amt": f"id,t_,x_,y_\n{BODY}",
    "newest first": "\n".join([HEADER, *BODY.split("\n")[::-1]]),
    "pasted together": CLEAN.replace("a,2020-01-13 12", f"{HEADER}\na,2020-01-13 12"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table_give_one_track(folder, form):
    (folder.path / "tracks.csv").write_bytes(FORMS[form].encode())
    study = folder.load()
    assert (folder.cells(study), folder.times(study)) == (CELLS, TIMES)
    assert (study.data_summary["rows"], study.data_summary["dropped"]) == (3, {})


def test_gzip_and_patterns(folder):
    (folder.path / "doe.CSV.GZ").write_bytes(gzip.compress(CLEAN.replace("animal", "n").encode()))
    study = folder.load({"files": ["doe.*", "doe.CSV.GZ"]})
    assert (study.tracks[0].animal, folder.cells(study), study.data_summary["rows"]) == (
        "doe",
        CELLS,
        3,
    )


def test_workbook_with_a_title_and_a_sheet_of_notes(folder):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Fixes")
    sheet.append(["Collar download"])
    sheet.append(["animal", "date", "time", "x", "y"])
    for _, time, x, y in (line.split(",") for line in BODY.split("\n")[:3]):
        moment = datetime.fromisoformat(time)
        sheet.append([7.0, moment.date(), moment.time(), float(x), float(y)])
    book.save(folder.path / "t.xlsx")
    study = folder.load({"files": "t.xlsx"})
    assert (study.tracks[0].animal, folder.cells(study), folder.times(study)) == ("7", CELLS, TIMES)
    book.copy_worksheet(sheet)
    book.save(folder.path / "t.xlsx")
    assert "tracks.sheet" in folder.refusal({"files": "t.xlsx"})
    assert folder.cells(folder.load({"files": "t.xlsx", "sheet": "Fixes"})) == CELLS


def test_dataframe_with_a_zoned_index(folder):
    frame = pd.read_csv(folder.path / folder.write(CLEAN), parse_dates=["time"], index_col="time")
    frame = frame.tz_localize("UTC").tz_convert("Asia/Kolkata")
    study = load_study(folder.study({"files": None}), frame)
    assert (folder.cells(study), folder.times(study)) == (CELLS, TIMES)


def test_vectronic_files_with_deployments(folder):
    header = '"COLLARID,N,5,0";"ANIMAL,C,9";"UTC_DATE,D";"UTC_TIME,C,8";"LMT_DATE,D";'
    header += '"LATITUDE,N,12,7";"LONGITUDE,N,12,7";"ECEF_X,N,8,0";"ECEF_Y,N,8,0"\n'

    def rows(collar, *moments):
        return "".join(
            f"{collar};N/A;{day};{hour:02}:00:00;{day};45.1{hour:02};15.001;1;1\n"
            for day, hour in moments
        )

    first = rows(11, ("15/01/05", 6), ("15/01/05", 0), ("13/01/05", 6), ("13/01/05", 0))
    folder.write(header + first + "11;N/A;20/12/04;00:00:00;;52.43;13.52;1;1\n", "11.txt")
    folder.write(header + rows(12, ("30/06/2005", 12), ("30/06/2005", 6)), "12.txt")
    folder.write(
        "animal,collar,start,end\nAda,11,2005-01-01,2005-01-13\nBo,11,2005-01-14 12:00,\n"
        "Cy,12,,\nDi,13,,\n",
        "d.csv",
    )
    study = folder.load({"files": "*.txt", "crs": None, "deployments": "d.csv"})
    assert {track.animal: folder.times(study, i) for i, track in enumerate(study.tracks)} == {
        "Ada": ["2005-01-13T00:00:00", "2005-01-13T06:00:00"],
        "Bo": ["2005-01-15T00:00:00", "2005-01-15T06:00:00"],
        "Cy": ["2005-06-30T06:00:00", "2005-06-30T12:00:00"],
    }
    assert study.data_summary["dropped"] == {"outside_deployment": 1}
    assert any("collar 13" in note for note in study.data_summary["notes"])
    folder.write("animal,collar,start,end\nAda,11,2005-01-01,\nBo,11,2005-01-14,\n", "d.csv")
    message = folder.refusal({"files": "*.txt", "crs": None, "deployments": "d.csv"})
    assert "d.csv, row 3" in message and "two animals at once" in message


def test_movebank_saved_again_by_r(folder):
    folder.write(
        '"","visible","timestamp","location.long","location.lat","individual.local.identifier"\n'
        '"1",TRUE,"2020-01-13 00:00:00",15.001,45.1,NA\n'
        '"2",TRUE,"2020-01-13 06:00:00",15.001,45.1,"F1"\n'
        '"3",TRUE,"2020-01-13 12:00:00",15.002,45.1,"F1"\n'
        '"4",FALSE,"2020-01-13 18:00:00",19.002,45.1,"F1"\n'
        '"5",TRUE,"2020-01-14 00:00:00",NA,NA,"F1"\n'
        '"6",TRUE,"2020-01-14 06:00:00",0,0,"F1"\n'
    )
    study = folder.load({"crs": None})
    assert folder.times(study) == TIMES[1:]
    assert study.data_summary["dropped"] == {
        "no_coordinates": 2,
        "flagged_outlier": 1,
        "no_animal": 1,
    }
    assert study.data_summary["step_length"]["mean"] == pytest.approx(78.7, abs=10)


def test_rows_without_times_keep_their_places(folder):
    folder.write(
        '"animal_id","x","y"\nb,-9999,-9999\na,500105,4999895\nb,500105,4999895\n'
        "b,500125,4999885\na,500155,4999905\nb,,\n"
    )
    study = folder.load()
    assert [track.animal for track in study.tracks] == ["b", "a"]
    assert folder.cells(study) == [None, (10, 10), (11, 12), None]
    assert study.tracks[0].times is None


def test_spellings_of_a_name_are_one_animal(folder):
    folder.walk([(0, col) for col in range(4)], ["ROSA", "Rosa", "Rosa.", "Rosa"])
    study = folder.load()
    assert ([track.animal for track in study.tracks], study.data_summary["steps"]) == (["Rosa"], 3)
    assert "ROSA and Rosa and Rosa. are read as one animal." in study.data_summary["notes"]


def test_named_columns_exclusion_and_period(folder):
    folder.write(f"wer,wann,rechts,hoch\n{BODY}{BODY.replace('a', '7')}")
    columns = {"animal": "Wer", "time": "wann", "x": "rechts", "y": "hoch"}
    study = folder.load({"columns": columns, "exclude": [7], "start": datetime(2020, 1, 13, 6)})
    assert folder.cells(study) == CELLS[1:]
    assert study.data_summary["dropped"] == {"excluded": 3, "outside_period": 1}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["is empty"]),
        (HEADER, ["no rows"]),
        (f"animal,time,rechts,hoch\n{BODY}", ["[tracks.columns]", "rechts, hoch"]),
        (
            CLEAN.replace("x,y", "x,y,lon,lat").replace("5\n", "5,15.0,45.1\n"),
            ["x and y", "lon and lat", "[tracks.columns]"],
        ),
        (CLEAN.replace("time", "wann"), ["'wann'", "time = false"]),
        (CLEAN.replace("animal", "deer_id"), ["'deer_id'", "animal = false"]),
        (CLEAN.replace("500125.5", "ca. 500125"), ["row 3 (animal a)", "x is not a number"]),
        (CLEAN.replace("500125.5", "15 12 41"), ["row 3", "x is not a number"]),
        (CLEAN.replace("500125.5", "inf"), ["row 3", "x is not a number"]),
        (CLEAN.replace("500125.5", "500125,5"), ["row 3", "5 values under 4"]),
        (CLEAN.replace("a,2020-01-13 06", '"a,2020-01-13 06'), ["row 3", "quotation mark"]),
        ("animal;x;y\na;25,027;15,189\na;24,975;15,367", ["row 2", 'decimal = ","']),
        ("animal,x,y\na,500105,4999895\n,500125,4999885", ["row 3", "needs its animal"]),
    ],
)
def test_what_cannot_be_read_is_explained(folder, text, words):
    folder.write(text)
    message = folder.refusal()
    assert all(word in message for word in ["tracks.csv", *words]), message
    assert "500125" not in message


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("t.csv", CLEAN.encode("utf-16"), "UTF-8"),
        ("t.csv", CLEAN.replace("a,", "Jörg,").encode("latin-1"), "UTF-8"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        ("t.xlsx", CLEAN.encode(), "cannot be read"),
    ],
    ids=["utf-16", "latin-1 name", "cut gzip", "no workbook"],
)
def test_broken_files_are_named(folder, name, content, words):
    (folder.path / name).write_bytes(content)
    message = folder.refusal({"files": name})
    assert name in message and words in message


def test_too_many_rows_are_refused_before_they_are_parsed(folder):
    with gzip.open(folder.path / "t.csv.gz", "wb", compresslevel=1) as file:
        file.write(b"x,y\n" + b"not,numbers\n" * (limits.ROWS + 1))
    assert f"more than {limits.ROWS:,} rows" in folder.refusal({"files": "t.csv.gz"})
