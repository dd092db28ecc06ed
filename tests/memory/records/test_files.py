import zipfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.core.errors import InvalidInput, TooLarge
from memorist.memory.records import WEIGHT, sheets
from memorist.memory.records.files import read_measurement_file
from memorist.memory.records.table import FileOptions

SAMPLES_DIRECTORY = Path(__file__).parents[4] / "shared" / "cases" / "weights"
EXPECTED_WEIGHTS = {"2026-02-01": 81.4, "2026-02-15": 80.9}


def read_contents(path, zone="UTC", **options):
    return read_measurement_file(
        WEIGHT, path, datetime(2026, 9, 1, tzinfo=ZoneInfo(zone)), FileOptions(**options)
    )


def read_kg_by_day(path, **options):
    return {str(m.day): round(m.value, 2) for m in read_contents(path, **options).measurements}


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="weights.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_text


@pytest.mark.skipif(not SAMPLES_DIRECTORY.exists(), reason="the sample exports are not here")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("withings", {"2026-03-02": 75.1, "2026-03-18": 74.4}),
        ("renpho", {"2026-04-02": 86.95, "2026-04-13": 86.2}),
        ("garmin", {"2026-07-11": 80.2, "2026-07-18": 80.01}),
        ("fitbit", {"2026-01-05": 68.2, "2026-01-06": 68.05}),
        ("spreadsheet-de", EXPECTED_WEIGHTS),
    ],
)
def test_reads_the_sample_exports(name, expected):
    assert read_kg_by_day(SAMPLES_DIRECTORY / f"{name}.csv") == expected


@pytest.mark.parametrize(
    "text",
    [
        "date,weight_kg\n2026-02-01,81.4\n2026-02-15,80.9\n",
        "\ufeffMy weight;\r\n\r\nDATUM;Gewicht [kg]\r\n1.2.26;81,4\r\n;\r\n15.2.26;80,9\r\n",
        "Fat mass (kg)\tBody Weight (kg)\tDay\n20\t81.4\t2/1/2026\n20\t80.9\t2/15/2026\n",
        'Time,Weight,BMI\n"Feb 15, 2026",\n9:10 PM,178.35 lbs,24\n7:00 AM,180 lbs,24\n'
        '"Feb 1, 2026",\n7:02 AM,179.46 lbs,--\n',
        "Date, Time, Weight(kg)\n15/02/2026,21:00,80.9\n15/02/2026,06:00,82\n01/02/2026,,81.4\n",
        'timestamp,weight grams\n2026-02-01T12:00:00Z,"81,400"\n1771156800,8.09E+04\n',
        'date,weight\n,kg\n46054,81.4\n"Sun, 15th February 2026",８０.９\nAverage,81.15\n',
        "date,weight,unit\n20260201,81.4,kg\n15-Feb-26,178.35,lb\n",
        "date;grams\n2026-02-01;81 400\n2026-02-15;80.900\n",
        "date,st,lb\n2026-02-01,12,11.46\n2026-02-15,12,10.35\n",
        "date,weight (lb),weight (kg)\n2026-02-01,179,81.4\n2026-02-15,178,80.9\n",
        "2026-02-01,81.4 kg\n2026-02-15,12 st 10.35 lb\n",
        "date,kg\n2026-02-15,80.9\n2026-02-15,82\n2026-02-01,81.4\n",
        "Body\nDate,kg\n2026-02-01,81.4\n2026-02-15,80.9\nSteps\nDate,Steps\n2026-02-15,300\n",
    ],
)
def test_every_layout_gives_the_same_weights(write_file, text):
    assert read_kg_by_day(write_file(text)) == EXPECTED_WEIGHTS


@pytest.mark.parametrize(
    ("text", "option", "resolving_options"),
    [
        ("date,kg\n01/02/2026,81.4\n", "--date-order dmy", {"date_order": "dmy"}),
        ("date,weight\n2026-02-01,81.4\n", "--unit kg or --unit lb", {"unit": "kg"}),
        ("date,Ana (kg),Bo (kg)\n2026-02-01,81.4,60\n", "--column", {"column": "ana (kg)"}),
        ("user,date,kg\nAna,2026-02-01,81.4\nBo,2026-02-01,60\n", "--person", {"person": "ana"}),
        ("date,kg\n2026-02-01,81.4\n2026-02-02,814\n", "--skip-bad", {"skip_bad": True}),
    ],
)
def test_an_ambiguity_error_names_the_resolving_option(write_file, text, option, resolving_options):
    with pytest.raises(InvalidInput, match=option):
        read_kg_by_day(write_file(text))
    assert read_kg_by_day(write_file(text), **resolving_options) == {"2026-02-01": 81.4}


@pytest.mark.parametrize(
    "line",
    [
        "2026-02-30,80",
        "2031-02-03,80",
        "3 March,80",
        ",80",
        "2026-02-03,heavy",
        "2026-02-03,-80",
        "2026-02-03,80,9",
        "2026-02-03;80",
        '2026-02-03,80,"oops\n2026-02-04,80',
    ],
)
def test_an_invalid_line_is_reported_by_number(write_file, line):
    with pytest.raises(InvalidInput, match=r"Nothing was imported from weights.csv. Line 4"):
        read_kg_by_day(write_file(f"date,kg\n2026-02-01,81.4\n\n{line}\n"))


def test_superseded_and_skipped_rows_are_counted(write_file):
    result = read_contents(
        write_file("date,kg\n2026-02-01,82\n2026-02-01,81.4\n2026-02-02,--\nholiday\n")
    )
    assert (result.superseded_count, result.skipped_lines) == (1, [4, 5])


def test_a_utc_time_falls_on_the_users_day(write_file):
    path = write_file("timestamp,kg\n2026-02-02T03:00:00Z,81.4\n2026-02-15 23:30:00 -0500,80.9\n")
    assert read_kg_by_day(path, zone="America/Denver") == EXPECTED_WEIGHTS


def test_reads_a_json_list(write_file):
    text = '[{"weight": 179.46, "date": "02/01/26"}, {"weight": 178.35, "date": "02/15/26"}]'
    assert read_kg_by_day(write_file(text, "weight.json"), unit="lbs") == EXPECTED_WEIGHTS


APPLE = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE HealthData [<!ATTLIST Record broken>]>
<HealthData locale="en_GB">
 <Record type="HKQuantityTypeIdentifierBodyMassIndex" unit="count" startDate="2026-02-03 07:00:00 +0100" value="24"/>
 <Record type="HKQuantityTypeIdentifierBodyMass" device="&lt;a>" unit="kg" startDate="2026-02-01 07:00:00 +0100" value="81.4">
  <MetadataEntry key="HKWasUserEntered" value="1"/>
 </Record>
 <Record unit="lb" value="178.35" startDate="2026-02-15 00:10:00 +0100" type="HKQuantityTypeIdentifierBodyMass"/>
</HealthData>
"""  # noqa: E501


@pytest.mark.parametrize("chunk", [40, 97, 2**20])
def test_streams_apple_health_alone_or_in_its_zip(write_file, tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(sheets, "_CHUNK_BYTES", chunk)
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("apple_health_export/export_cda.xml", "<ClinicalDocument/>")
        archive.writestr("apple_health_export/export.xml", APPLE)
    assert (
        read_kg_by_day(write_file(APPLE, "export.xml"))
        == read_kg_by_day(tmp_path / "export.zip")
        == EXPECTED_WEIGHTS
    )
    with pytest.raises(InvalidInput, match="Line 8"):
        read_kg_by_day(write_file(APPLE.replace("178.35", "1783.5"), "export.xml"))
    with pytest.raises(InvalidInput, match="not a whole"):
        read_kg_by_day(write_file(APPLE[:-60], "export.xml"))


def test_a_zip_bomb_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export.xml", "<a/>" * 13_000_000)
    with pytest.raises(InvalidInput, match="500 times its size"):
        read_kg_by_day(tmp_path / "export.zip")


def test_reads_every_sheet_of_a_workbook(tmp_path):
    def build_row(*cells):
        cell = '<table:table-cell office:value-type="{0}" office:{1}="{2}"/>'
        return f"<table:table-row>{''.join(cell.format(*c) for c in cells)}</table:table-row>"

    header = build_row(("string", "string-value", "Date"), ("string", "string-value", "kg"))
    rows = [
        build_row(("date", "date-value", day), ("float", "value", kg))
        for day, kg in EXPECTED_WEIGHTS.items()
    ]
    tables = [
        f'<table:table table:name="{i}">{header}{r}</table:table>' for i, r in enumerate(rows)
    ]
    with zipfile.ZipFile(tmp_path / "weights.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", "".join(tables))
    assert read_kg_by_day(tmp_path / "weights.ods") == EXPECTED_WEIGHTS


@pytest.mark.parametrize("name", ["a.csv", "a.zip", "a.xlsx", "a.json", "a.xml"])
def test_a_file_of_something_else_is_refused(write_file, name):
    with pytest.raises(InvalidInput, match="Nothing was imported"):
        read_kg_by_day(write_file("\x00PK not weights\n", name))


def test_a_table_past_the_limit_is_refused(write_file, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_TABLE_BYTES", 10)
    with pytest.raises(TooLarge):
        read_kg_by_day(write_file("date,kg\n2026-02-01,81.4\n"))


CELLS = 'date weight kg st lb user 2026-02-01 1/2/26 0001-01-01T00:00Z 7:00 25:00 81.4 12 0 1e99 "'
ROWS = st.lists(st.sampled_from([*CELLS.split(), ""]), max_size=4).map(",".join)


@given(
    header=st.sampled_from(["", "date,kg", "date,st,lb", "user,day,weight"]), rows=st.lists(ROWS)
)
def test_any_table_is_read_or_refused(tmp_path_factory, header, rows):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join([header, *rows]))
    with suppress(InvalidInput):
        assert all(WEIGHT.is_plausible(m.value) for m in read_contents(path).measurements)


@pytest.mark.parametrize(
    ("text", "expected_kg"),
    [
        ("#Date weight[kg]\n2026-03-14T07:10:00.000 68.4000000000\n", 68.4),
        ("Date   Time   Weight (lb)\n2026-03-14   07:10   150\n", 68.04),
        ("date weight\n2026-03-14 11 st 4\n", 71.67),
        ("2026-03-14 150 lb\n", 68.04),
    ],
)
def test_reads_columns_that_are_separated_by_spaces(write_file, text, expected_kg):
    assert read_kg_by_day(write_file(text, "weights.txt")) == {"2026-03-14": expected_kg}
