import csv
import io
import zipfile
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memorist.core.errors import TooLarge
from memorist.memory.records import WEIGHT
from memorist.memory.records.files import read_measurement_file
from memorist.memory.records.table import FileOptions
from tests.fuzz.strategies import allow_clean_error, configure_examples, splice_fragments

NOW = datetime(2026, 12, 1, tzinfo=UTC)


def build_zip(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(zipfile.ZipInfo(name), data)
    return archive.getvalue()


def build_workbook(cells):
    """Return a minimal .xlsx whose sheet has the row XML `cells`."""
    sheets = (
        '<workbook xmlns:r="r"><sheets><sheet name="a" sheetId="1" r:id="a"/></sheets></workbook>'
    )
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="a" Type="{}/{}" Target="{}"/></Relationships>'
    return build_zip(
        {
            "_rels/.rels": link.format(kind, "officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": sheets,
            "xl/_rels/workbook.xml.rels": link.format(kind, "worksheet", "worksheets/a.xml"),
            "xl/worksheets/a.xml": b"<worksheet><sheetData>%s</sheetData></worksheet>" % cells,
        }
    )


CELLS = (
    b'<row r="1"><c r="A1" t="str"><v>date</v></c><c r="B1" t="str"><v>kg</v></c></row>'
    b'<row r="2"><c r="A2"><v>46100</v></c><c r="B2"><v>70.5</v></c></row>'
)
SAMPLES = {
    ".csv": [
        b'date,weight (kg),note\n2026-03-02 07:30,75.1,\n2026-03-18T08:00:00Z,74.4,"a, b"\n',
        b"Title;\n\nDatum;Zeit;Gewicht;Einheit;Name\n13.02.26;7:00;81,4;kg;Jo\n",
        b'Time,Weight,\n" Jul 18, 2026",\n8:28 AM,176.4 lbs,\n',
        b"day\tweight\t\n\t(st)\t(lb)\n46100\t11\t4\n",
        b"2026-03-02,75 kg\n1772300000,74 kg\n",
    ],
    ".json": [b'[{"date": "03/18/26", "time": "08:00:00", "weight": 164.2, "unit": "lb"}]'],
    ".xml": [
        b'<HealthData><Record type="HKQuantityTypeIdentifierBodyMass" unit="lb" '
        b'startDate="2026-03-18 08:00:00 -0700" value="164"/></HealthData>'
    ],
    ".zip": [build_zip({"weight.csv": "date,kg\n2026-03-02,75\n"})],
}
WORDS = (
    "0 00 99 1e99 9999-12-31 0001-01-01 25:61 Z +25 st lb % ² ٣ ½ İ ſ K weight date kg unit name"
)
FRAGMENTS = [
    *(word.encode() for word in WORDS.split()),
    *(bytes([byte]) for byte in b"\0\xff\r\n\t ,;|\"'.-/<>&[]{}"),
    *(b"", b"9" * 5000, b"\\ud83d", b"\n\n", b",,,,"),
]
FILES = st.one_of(
    *(
        st.tuples(st.just(suffix), splice_fragments(texts, FRAGMENTS))
        for suffix, texts in SAMPLES.items()
    ),
)
OPTIONS = [FileOptions(), FileOptions(skip_bad=True), FileOptions("lb", "dmy", "weight", "jo")]


def read_measurements(directory, suffix, data, options=OPTIONS[0]):
    path = directory / f"weights{suffix}"
    path.write_bytes(data)
    return read_measurement_file(WEIGHT, path, NOW, options).measurements


def assert_plausible_or_rejected(directory, suffix, data, options):
    with allow_clean_error():
        measurements = read_measurements(directory, suffix, data, options)
        days = [measurement.day for measurement in measurements]
        assert days == sorted(set(days)) and days[-1] <= NOW.date()
        assert all(WEIGHT.is_plausible(measurement.value) for measurement in measurements)


def test_the_samples_are_valid(tmp_path):
    for suffix, texts in SAMPLES.items():
        assert all(
            read_measurements(tmp_path, suffix, text, FileOptions(date_order=order))
            for text in texts
            for order in ["mdy" if suffix == ".json" else "dmy"]
        )


@configure_examples(300)
@given(file=FILES, options=st.sampled_from(OPTIONS))
def test_a_damaged_file_gives_plausible_weights_or_a_clear_error(tmp_path, file, options):
    assert_plausible_or_rejected(tmp_path, *file, options)


@configure_examples(15)
@given(
    splice_fragments([CELLS], FRAGMENTS).map(build_workbook)
    | splice_fragments([build_workbook(CELLS)], FRAGMENTS)
)
def test_a_damaged_workbook_gives_plausible_weights_or_a_clear_error(tmp_path, data):
    assert_plausible_or_rejected(tmp_path, ".xlsx", data, OPTIONS[0])


@pytest.mark.parametrize("far", [b"F1048576", b"CQ1048576", b"XFD1048576"])
def test_a_tiny_workbook_with_a_far_cell_is_refused(tmp_path, far):
    assert read_measurements(tmp_path, ".xlsx", build_workbook(CELLS))
    cell = b'<row r="1048576"><c r="%s"><v>1</v></c></row>' % far
    with pytest.raises(TooLarge, match="5,000,000 cells"):
        read_measurements(tmp_path, ".xlsx", build_workbook(CELLS + cell))


@configure_examples(100)
@given(
    weights=st.dictionaries(
        st.dates(date(1970, 1, 1), NOW.date()), st.integers(400, 2000), min_size=1, max_size=4
    ),
    date_format=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y"]),
    separator=st.sampled_from(",;\t|"),
    point=st.sampled_from(".,"),
    note=st.text(max_size=12),
)
def test_a_valid_file_is_parsed_correctly_or_requires_the_date_order(
    tmp_path, weights, date_format, separator, point, note
):
    text = io.StringIO()
    rows = [(f"{d:{date_format}}", f"{w // 10}{point}{w % 10}", note) for d, w in weights.items()]
    csv.writer(text, delimiter=separator).writerows([("Date", "Weight (kg)", "Note"), *rows])
    try:
        measurements = read_measurements(tmp_path, ".csv", text.getvalue().encode())
    except ValueError as error:
        assert "--date-order" in str(error)
    else:
        assert {m.day: round(m.value * 10) for m in measurements} == weights
