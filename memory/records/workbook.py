"""A script that converts a workbook on stdin to JSON: its sheets, as rows of text.

It runs in a subprocess because one distant cell in a tiny file makes calamine allocate gigabytes,
and a corrupt file can abort it.
"""

import io
import json
import sys
from contextlib import suppress

MAX_CELLS = 5_000_000
MAX_MEMORY_BYTES = 2**30
EXIT_TOO_LARGE = 3
"""The exit status for a workbook past `MAX_CELLS`."""


def main() -> None:
    with suppress(ImportError, ValueError, OSError):  # Only Linux is sure to have these limits.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    from python_calamine import CalamineWorkbook

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    sheets, cell_count = [], 0
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        last_row, last_column = sheet.end or (0, 0)
        if (cell_count := cell_count + (last_row + 1) * (last_column + 1)) > MAX_CELLS:
            sys.exit(EXIT_TOO_LARGE)
        rows = sheet.to_python(skip_empty_area=False)
        sheets.append([[str(cell).strip() for cell in row] for row in rows])
    sys.stdout.write(json.dumps(sheets))


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # noqa: BLE001 - the caller reports it
        sys.exit(str(error) or type(error).__name__)
