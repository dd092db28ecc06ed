import json

import pytest

pytestmark = pytest.mark.usefixtures("database")


def list_weights(cli, *options):
    return json.loads(cli("weight", "list", "--json", *options).stdout)


def test_add_correct_chart_and_delete(cli):
    cli("weight", "add", "11", "st", "4", "lb", "--date", "2024-03-18")
    cli("weight", "add", "75,5", "kg", "on", "4 March 2024")
    assert "replacing 75.5 kg" in cli("weight", "add", "74kg", "--date", "2024-03-04").stdout
    expected = [{"date": "2024-03-04", "kg": 74.0}, {"date": "2024-03-18", "kg": 71.67}]
    assert list_weights(cli) == expected
    assert list_weights(cli, "--user", "someone else") == []
    chart = cli("weight", "chart", "--since", "March 2024").stdout
    assert "04Mar24" in chart and "down 5.1 lb (2.33 kg) in 14 days" in chart
    cli("weight", "delete", "2024-03-04")
    assert list_weights(cli) == expected[1:]


def test_an_import_is_atomic_and_idempotent(cli, tmp_path):
    path = tmp_path / "weights.csv"
    path.write_text("date,kg\n03/04/2024,70\n05/06/2024,69.5\n07/06/2024,\n")
    assert "--date-order" in cli("weight", "import", path, ok=False).stderr
    assert list_weights(cli) == []
    first = cli("weight", "import", path, "--date-order", "dmy").stdout
    assert "2 new" in first and "Skipped 1 row: line 4" in first
    assert "2 unchanged" in cli("weight", "import", path, "--date-order", "dmy").stdout
