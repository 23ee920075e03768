"""CSV files as spreadsheets save them, and as they can safely open them."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from sightcheck.runtime.errors import SightcheckError

MAX_BYTES = 2**28
HEADER_LINES = 50
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)'*[=+\-@]")
"""What a spreadsheet would run, and that text with the quotes that we put before it."""
THOUSANDS = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")


class Sheet(NamedTuple):
    path: Path
    delimiter: str
    lines: list[int]
    columns: dict[str, list[str]]

    def problem(self, row: int, text: str) -> SightcheckError:
        return SightcheckError(f"Line {self.lines[row]} of {self.path} {text}.")

    def numbers(self, names: Sequence[str]) -> list[list[float | None]]:
        """The named columns, with None for an empty cell."""
        cells = [cell for name in names for cell in self.columns[name]]
        # 1,234 and 1.234 are fractions only if another number, or the commas between the cells, say so.
        clear = (mark for cell in cells if not THOUSANDS.fullmatch(cell) for mark in ",." if mark in cell)
        decimal = next(clear, "." if self.delimiter == "," else "")
        table = str.maketrans({mark: "." if mark == decimal else "?" for mark in ",."})

        def parse(row: int, cell: str) -> float | None:
            try:
                number = float(cell.translate(table)) if cell else None
                if number is None or abs(number) < 1e9:
                    return number
            except ValueError:
                pass
            raise self.problem(row, f"has {cell[:40]!r} for a coordinate: write a plain number, such as 1234.5")

        return [[parse(row, cell) for row, cell in enumerate(self.columns[name])] for name in names]


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str]) -> Sheet:
    """The rows under the first line that names the required columns, in any order and case."""
    if path.is_dir() or not path.exists():
        raise SightcheckError(f"There is no file {path}: give a CSV file.")
    if path.stat().st_size > MAX_BYTES:
        raise SightcheckError(f"{path} is over {MAX_BYTES >> 20} MB: split it by task.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            tops = (
                [cell.strip().casefold() for cell in row] for _, row in zip(range(HEADER_LINES), reader, strict=False)
            )
            if header := next((top for top in tops if set(required) <= set(top)), None):
                break
        else:
            raise SightcheckError(f"{path} has no header with {' and '.join(required)}: add one, and save it as UTF-8.")
        places = {name: header.index(name) for name in (*required, *optional) if name in header}
        if twice := [name for name in places if header.count(name) > 1]:
            raise SightcheckError(f"{path} has two columns named {twice[0]}: keep one.")
        sheet = Sheet(path, delimiter, [], {name: [] for name in places})
        for row in reader:
            row += [""] * (len(header) - len(row))
            cells = [_clean(row[place]) for place in places.values()]
            if any(cells) and list(map(str.casefold, cells)) != list(places):  # joined files repeat their header
                sheet.lines.append(reader.line_num)
                if any(map(str.strip, row[len(header) :])) or any("\n" in cell for cell in cells):
                    raise sheet.problem(-1, "does not fit the header: check its quotes, and those before it")
                for column, cell in zip(sheet.columns.values(), cells, strict=True):
                    column.append(sys.intern(cell))  # names repeat
    except (UnicodeDecodeError, csv.Error) as error:
        raise SightcheckError(f"Cannot read {path} ({error}): save it as CSV in UTF-8.") from None
    return sheet


def _clean(cell: str) -> str:
    cell = normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell, 1) else cell


def check_output(path: Path, source: Path) -> None:
    """Only an earlier consensus may be replaced."""
    if path.is_dir() or not path.parent.is_dir():
        raise SightcheckError(f"Cannot write {path}: give --out a file in a folder that exists.")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            ours = re.fullmatch(rb"(\xef\xbb\xbf)?task,(label,)?(x,y,width,height,)?confidence\r?\n", file.readline(99))
        if not ours or path.samefile(source):
            raise SightcheckError(f"{path} exists and is no earlier consensus: give --out another name.")


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        ["'" + cell if FORMULA.match(cell) else cell for cell in row] for row in (header, *rows)
    )
    path.write_text(text.getvalue(), encoding="utf-8")
