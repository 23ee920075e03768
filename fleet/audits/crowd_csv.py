"""Files of crowd answers, and of their consensus, which a spreadsheet can safely open."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sightcheck.runtime.common.csv_files import FORMULA, Columns, open_csv
from sightcheck.runtime.common.disk import write_whole
from sightcheck.runtime.common.errors import SightcheckError

THOUSANDS = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")


def read_answers(path: Path, required: Sequence[str], optional: Sequence[str]) -> tuple[Columns, str]:
    """The rows under the first line that names the required columns, in any order and case, and their delimiter."""
    if not (table := open_csv(path, lambda row: set(required) <= set(row))):
        raise SightcheckError(f"{path} has no header with {' and '.join(required)}: add one.")
    places = {name: place for name in (*required, *optional) if (place := table.find(name)) is not None}
    return table.read(places), table.delimiter


def coordinates(columns: Columns, names: Sequence[str], delimiter: str) -> list[list[float | None]]:
    """The named columns as numbers, with None for an empty cell."""
    cells = [cell for name in names for cell in columns.cells[name]]
    # 1,234 and 1.234 are fractions only if another number, or the commas between the cells, say so.
    clear = (mark for cell in cells if not THOUSANDS.fullmatch(cell) for mark in ",." if mark in cell)
    decimal = next(clear, "." if delimiter == "," else "")
    marks = str.maketrans({mark: "." if mark == decimal else "?" for mark in ",."})

    def parse(row: int, cell: str) -> float | None:
        try:
            number = float(cell.translate(marks)) if cell else None
            if number is None or abs(number) < 1e9:
                return number
        except ValueError:
            pass
        raise columns.problem(row, f"has {cell[:40]!r} for a coordinate: write a plain number, such as 1234.5")

    return [[parse(row, cell) for row, cell in enumerate(columns.cells[name])] for name in names]


def check_output(path: Path, source: Path) -> None:
    """Only an earlier consensus may be replaced."""
    if path.is_dir() or not path.parent.is_dir():
        raise SightcheckError(f"Cannot write {path}: give --out a file in a folder that exists.")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            ours = re.fullmatch(rb"(\xef\xbb\xbf)?task,(label,)?(x,y,width,height,)?confidence\r?\n", file.readline(99))
        if not ours or path.samefile(source):
            raise SightcheckError(f"{path} exists and is no earlier consensus: give --out another name.")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        ["'" + cell if FORMULA.match(cell) else cell for cell in row] for row in (header, *rows)
    )
    write_whole(path, text.getvalue().encode())
