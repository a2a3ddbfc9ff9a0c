"""Vendors' layouts and flags, split times, filters and deployments, on invented fixes."""

from datetime import date, datetime, timedelta
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rovedist.report.data_summary import data_summary_text
from rovedist.study.tables.reader import read_table
from rovedist.study.tables.table import Wanted

PLACES = ["500105.5,4999895.5", "500125.5,4999885.5", "500155.5,4999905.5"]
CELLS = [(10, 10), (11, 12), (9, 15)]
TIMES = ["2020-01-13T00:00:00", "2020-01-13T06:00:00", "2020-01-13T12:00:00"]
MOMENTS = [datetime.fromisoformat(time) for time in TIMES]
IN_ONE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def timed(header, form, moments=MOMENTS):
    rows = [f"{moment:{form}},{place}" for moment, place in zip(moments, PLACES, strict=True)]
    return "\n".join([f"{header},x,y", *rows])


def marked(header, *values, animals="animal"):
    """A row every six hours for each of the values, which go under `header`."""
    rows = [
        f"a,{MOMENTS[0] + timedelta(hours=6 * i)},{500105 + 10 * i},4999895,{value}"
        for i, value in enumerate(values)
    ]
    return "\n".join([f"{animals},timestamp,x,y,{header}", *rows])


LAYOUTS = {
    "ATS": timed("CollarSerialNumber,Year,Julianday,Hour,Minute,FixTime", "07,%y,%j,%H,%M,41"),
    "Ecotone": timed("Logger ID,Year,Month,Day,Hour,Minute,Second", "L,%Y,%m,%d,%H,%M,%S"),
    "parts as floats": timed("year,month,day,hour", "%Y.0,%m.0,%d.0,%H.0"),
    "date and hour": timed("date,hour,min", "%d %b %Y,%H,%M"),
    "parts and clock": timed("yr,mon,day,time", "%Y,%b,%d,%H:%M"),
    "derived parts": timed("date,year,doy,hour", "%Y-%m-%d %H:%M,1999,1,1"),
    "local parts too": timed("year,doy,hour,UTC_year,UTC_doy,UTC_hour", "1,1,1,%Y,%j,%H"),
    "dotted": timed("time", "%d.%m.%Y %H.%M.%S"),
    "dotted apart": timed("date,time", "%d.%m.%Y,%H.%M.%S"),
    "compact": timed("time", "%Y%m%dT%H%M%SZ"),
    "units and rule": timed("time", "%F %T").replace("\n", "\nUTC+0,[m],[m]\n-----,--,--\n", 1),
    "Telonics": "Report\nCTN,1A\n\n"
    + timed("Acquisition Time,GPS Fix Attempt,Satellite Name", "%Y.%m.%d %T,Succeeded,NP"),
    "write.table": '"animal" "time" "x" "y"\n'
    '"1" "a" 2020-01-13 500105.5 4999895.5\n'
    '"2" "a" 2020-01-13 06:00:00 500125.5 4999885.5\n'
    '"3" "a" 2020-01-13 12:00:00 500155.5 4999905.5\n',
    "printed": "  animal                time        x         y\n"
    "1   Jörg 2020-01-13 00:00:00 500105.5 4999895.5\n"
    "2   Jörg 2020-01-13 06:00:00 500125.5 4999885.5\n"
    "3   Jörg 2020-01-13 12:00:00 500155.5 4999905.5\n",
    "Vectronic and Lotek PinPoint text": (
        "No   GMT Date GMT Time  Fix Status         X          Y  Remarks\n"
        "   dd.mm.yyyy hh:mm:ss                   [m]        [m]\n"
        "----------------------------------------------------------------\n"
        " 1 13.01.2020 00:00:00          3D  500105.5  4999895.5\n"
        " 2 13.01.2020 03:00:00                                   no sky\n"
        " 3 13.01.2020 06:00:00              500125.5  4999885.5\n"
        " 4 13.01.2020 12:00:00          3D  500155.5  4999905.5\n"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_one_track(folder, layout):
    folder.write(LAYOUTS[layout])
    study = folder.load()
    assert (folder.cells(study), folder.times(study)) == (CELLS, TIMES)


@pytest.mark.parametrize("name", ["tibble", "points", "posixlt"])
def test_data_frames_that_r_saved(folder, name):
    """Each has a factor, missing values, and times in Europe/Rome."""
    study = folder.load({"files": str(Path(__file__).with_name("rds") / f"{name}.rds")})
    assert (study.tracks[0].animal, folder.times(study)) == ("Jörg", TIMES)
    assert folder.cells(study) == CELLS


def test_other_files_of_r_are_named(folder):
    listed = Path(__file__).with_name("rds") / "list.rds"
    assert "holds no data frame" in folder.refusal({"files": str(listed)})
    (folder.path / "cut.rds").write_bytes(listed.read_bytes()[:99])
    assert "cut.rds cannot be read" in folder.refusal({"files": "cut.rds"})


@IN_ONE_FOLDER
@given(
    st.lists(
        st.lists(st.sampled_from(["", "7", "-12.5", "3D Fix", "N/A"]), min_size=3, max_size=3),
        max_size=6,
    ),
    st.sampled_from([str.ljust, str.rjust]),
    st.integers(10, 14),
)
def test_fixed_width_keeps_each_value_in_its_column(folder, rows, justify, width):
    rows = [["a", "b", "c"], *rows]
    lines = [["id", "Fix Type", "DOP", "GMT Time"], *(["z", *row] for row in rows)]
    folder.write("\n".join("".join(justify(cell, width) for cell in line) for line in lines))
    wanted = Wanted(lambda header: "DOP" in header, lambda h: {n: i for i, n in enumerate(h)}, "")
    table = read_table(folder.path / "tracks.csv", wanted)
    if all(len(" ".join(line).split()) == 6 for line in lines):
        return  # as many words in every line are separated by spaces
    columns = [table.cells[name] for name in lines[0][1:]]
    assert [list(row) for row in zip(*columns, strict=True)] == rows


@settings(IN_ONE_FOLDER, max_examples=20)
@given(
    st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(
        [
            ("year,month,day,hour,minute,second", "%Y,%m,%d,%H,%M,%S"),
            ("Sec,Min,Hr,DOY,Yr", "%S,%M,%H,%j,%y"),
        ]
    ),
)
def test_split_times_read_back(folder, start, layout):
    moments = [start.replace(microsecond=0) + timedelta(hours=6 * i) for i in range(3)]
    folder.write(timed(*layout, moments))
    assert folder.times(folder.load()) == [moment.isoformat() for moment in moments]


def test_split_times_that_need_the_user(folder):
    folder.write(timed("Jahr,Tag im Jahr,Stunde", "%Y,%j,%H"))
    named = {"year": "Jahr", "day_of_year": "Tag im Jahr", "hour": "Stunde"}
    assert folder.times(folder.load({"columns": named})) == TIMES
    folder.write(timed("doy,hour", "%j,%H"))
    message = folder.refusal()
    assert "'doy', 'hour'" in message and "time = false" not in message
    folder.write(timed("year,doy,hour", "2021,366,%H"))
    assert "row 2: year '2021' with doy '366' is no date" in folder.refusal()
    folder.write(timed("year,doy,hour", "%Y,%j,%H", [*MOMENTS[:2], datetime(2020, 1, 14)]))
    assert "Delete time = false" in folder.refusal({"columns": {"time": False}})


@pytest.mark.parametrize(
    ("column", "good", "bad", "reason"),
    [
        ("sensor-type", "gps", "argos-doppler-shift", "not_gps"),
        ("sensor_type_id", "653.0", "82798.0", "not_gps"),
        ("eobs:status", "A", "D", "invalid_fix"),
        ("gps:fix-type", "3", "2", "2d_fix"),
        ("Fix Status", "3D-V Fix", "2D Fix", "2d_fix"),
        ("FixType", "val. GPS-3D", "GPS-2D", "2d_fix"),
        ("2D/3D", "3", "2.0", "2d_fix"),
        ("GPS Fix Attempt", "Resolved QFP", "Succeeded (2D)", "2d_fix"),
        ("GPS Fix Attempt", "Succeeded", "Unresolved QFP", "invalid_fix"),
        ("Status", "Valid", "NotEnoughSats", "invalid_fix"),
        ("Predeployment Data", "No", "Yes", "predeployment"),
    ],
)
def test_flags_drop_their_rows_unless_kept(folder, column, good, bad, reason):
    folder.write(marked(column, good, "", bad, good))
    assert folder.load().data_summary["dropped"] == {reason: 1}
    for keys in ({"keep": reason}, {"columns": {"outlier": False}}):
        assert folder.load(keys).data_summary["dropped"] == {}


def test_a_study_of_another_sensor_alone_keeps_its_fixes(folder):
    folder.write(marked("sensor-type", *["radio-transmitter"] * 3))
    assert folder.load().data_summary["fixes"] == 3


def test_outlier_marks(folder):
    marks = "algorithm-marked-outlier,manually-marked-outlier,manually-marked-valid"
    folder.write(marked(marks, ",,", "true,true,true", "true,,", ",true,false"))
    assert folder.load().data_summary["dropped"] == {"flagged_outlier": 2}
    folder.write(marked("gps_validity_code", "1.0", "", "12.0", "2.0"))
    assert folder.load().data_summary["dropped"] == {"flagged_outlier": 1}


def test_filters_on_any_column(folder):
    folder.write(marked("DOP,Mode", "1.5,A", ",a", "5,B", "5.1,A", "2,C", "2,"))

    def dropped(**rules):
        return folder.load({"filter": rules}).data_summary["dropped"]["filtered"]

    assert dropped(dop={"max": 5}) == dropped(Mode={"drop": "C"}) == 1
    assert dropped(DOP={"max": 5}, Mode={"keep": ["A", "B"]}) == 3
    assert "no track file has a column 'HDOP'" in folder.refusal({"filter": {"HDOP": {"max": 5}}})
    assert "row 2 (animal a): Mode 'A'" in folder.refusal({"filter": {"Mode": {"min": 1}}})
    assert "{ max = 5 }" in folder.refusal({"filter": {"DOP": 5}})
    assert "did you mean max" in folder.refusal({"filter": {"DOP": {"maxi": 5}}})


def test_movebank_keeps_utc_beside_a_zone_and_its_reference_data(folder):
    folder.write(marked("tag-local-identifier", *"1111", animals="individual-local-identifier"))
    folder.write(
        "tag-id,animal-id,deploy-on-date,animal-birth\n1,Ada,2020-01-13 05:00,2015-01-01\n2,,,\n",
        "d.csv",
    )
    study = folder.load({"timezone": "America/Denver", "deployments": "d.csv"})
    assert folder.times(study) == [*TIMES[1:], "2020-01-13T18:00:00"]
    assert [each["animal"] for each in study.data_summary["by_animal"]] == ["Ada", None]


def test_an_end_under_another_name_is_not_taken_for_an_open_deployment(folder):
    folder.write(marked("collar", *"111"))
    folder.write("animal,collar,start,died\nAda,1,2020-01-01,2020-01-13\n", "d.csv")
    assert "'died' may be one" in folder.refusal({"deployments": "d.csv"})


@pytest.mark.parametrize(
    ("end", "fixes"),
    [(date(2020, 1, 14), 8), (datetime(2020, 1, 14), 8), (datetime(2020, 1, 14, 7), 6)],
)
def test_a_date_cell_includes_its_day(folder, end, fixes):
    folder.write(marked("collar", *["01"] * 10))
    book = openpyxl.Workbook()
    book.active.append(["animal", "collar", "start", "end"])
    book.active.append(["Ada", 1, date(2020, 1, 13), end])
    book.save(folder.path / "d.xlsx")
    assert folder.load({"deployments": "d.xlsx"}).data_summary["fixes"] == fixes


def test_a_collar_without_a_name_is_an_animal_except_in_movebank(folder):
    text = marked("Device ID", *"112233", animals="Device Name").split("\n")
    text[3:6] = [line[1:] for line in text[3:6]]
    text[6] = "b" + text[6][1:]
    folder.write("\n".join(text))
    assert [track.animal for track in folder.load().tracks] == ["a", "2", "b"]
    text[0] = "individual-local-identifier,timestamp,x,y,tag-local-identifier"
    folder.write("\n".join(text))
    assert folder.load().data_summary["dropped"]["no_animal"] == 3


def test_two_pairs_of_the_same_places_need_no_choice(folder):
    folder.write(
        "time,Latitude,Longitude,Easting,Northing,Longitude,Latitude\n"
        f"{TIMES[0]},45.1,15,500000,4994059,15,45.1\n"
        f"{TIMES[1]},45.101,15,500000,4994170,15,45.101\n"
    )
    for crs, name in ((None, "Longitude"), (folder.crs, "Easting")):
        summary = folder.load({"crs": crs}).data_summary
        assert summary["files"][0]["columns"]["x"] == name
        assert summary["step_length"]["mean"] == pytest.approx(111, abs=10)
    folder.write((folder.path / "tracks.csv").read_text().replace("15,45.101\n", "15,45.2\n"))
    assert "they differ" in folder.refusal({"crs": None})


def test_the_keys_that_brought_back_misreadings_are_to_be_deleted(folder):
    assert "tracks.formats is no longer a key; delete" in folder.refusal({"formats": False})
    assert "grid.check_scale is no longer a key" in folder.refusal(grid={"check_scale": False})


def test_counts_of_activity_are_no_second_pair_of_coordinates(folder):
    rows = (f"{time},45.10{i},15,{37 * i % 90},{i}" for i, time in enumerate(TIMES))
    folder.write("\n".join(["time,Lat,Long,X,Y", *rows]))
    assert folder.load({"crs": None}).data_summary["files"][0]["columns"]["x"] == "Long"


def test_a_file_without_a_header_is_told_so(folder):
    folder.write("2011.02.18,16:00,Good,-156.15,66.30\n2011.02.17,16:01,Good,-156.16,66.29\n")
    assert "first row holds values" in folder.refusal()


def test_a_spreadsheet_may_drop_the_zeros_of_an_animals_number(folder):
    folder.walk([(0, i) for i in range(6)], animal=["007"] * 3 + ["012"] * 3)
    folder.write("animal,start,sex\n7,2020-01-01,f\n12,2020-01-01,m\n", "a.csv")
    keys = {"deployments": "a.csv", "animals": "a.csv"}
    study = folder.load(keys, model={"by": {"sex": ["step_rate"]}})
    assert [it.animal for it in study.tracks] == ["007", "012"]
    assert [it.animal for it in folder.load({"exclude": 7}).tracks] == ["012"]
    folder.walk([(0, i) for i in range(3)], animal="7", name="more.csv")
    assert "007 and another 7" in folder.refusal({"files": ["tracks.csv", "more.csv"]})


def test_the_fix_rate_tells_missed_fixes_from_rejected_ones(folder):
    lines = marked("Fix Status", "3D", "3D", "2D", "3D", "No Fix", "3D", "3D", "3D", "3D", "3D")
    folder.write("\n".join(line for i, line in enumerate(lines.split("\n")) if i != 8))
    summary = folder.load().data_summary
    assert (summary["fix_rate"], summary["missed"], summary["rejected"]) == (0.7, 2, 1)
    assert "2 missed by the collars, 1 taken but rejected" in data_summary_text(summary)
    older = {key: it for key, it in summary.items() if key not in ("missed", "rejected")}
    assert "Missed" not in data_summary_text(older)
