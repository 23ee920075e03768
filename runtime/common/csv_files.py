"""The one reader of CSV files, as spreadsheets save them."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.text_files import read_text

MAX_MEGABYTES = 256
TOP_ROWS = 50
"""A table starts within these."""
PATH_HEADINGS = ("frame", "path", "file", "filename", "image")
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)'*[=+\-@]")
"""What a spreadsheet would run, and that text with the quotes that we put before it."""

RowTest = Callable[[list[str]], bool]


def loose(text: str) -> str:
    """What is left of a cell without its case and spacing. Spreadsheets and data frames write 3 as 3.0."""
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", normalize("NFKC", " ".join(text.split())).casefold())


def _problem(path: Path, line: int, text: str) -> SightcheckError:
    return SightcheckError(f"Line {line} of {path} {text}.")


@dataclass(frozen=True)
class Columns:
    path: Path
    lines: list[int]
    cells: dict[str, list[str]]

    def problem(self, row: int, text: str) -> SightcheckError:
        return _problem(self.path, self.lines[row], text)


@dataclass(frozen=True)
class CsvTable:
    path: Path
    text: str
    delimiter: str
    titles: list[str]
    """The headings as they are written. One is empty for a column without a heading."""
    lines_above: int
    """Those before the first row of data."""

    @cached_property
    def header(self) -> list[str]:
        """The loose headings."""
        return list(map(loose, self.titles))

    def find(self, *headings: str) -> int | None:
        """The column with the first of these headings that occurs."""
        for heading in map(loose, headings):
            if self.header.count(heading) > 1:
                raise SightcheckError(f"{self.path} has two columns named {heading}: keep one.")
            if heading in self.header:
                return self.header.index(heading)
        return None

    @cached_property
    def values(self) -> list[list[str]]:
        """Each column's different cells, from the top, without the empty one."""
        columns: list[dict[str, None]] = [{} for _ in self.header]
        for _, row in self._rows():
            for column, cell in zip(columns, row, strict=False):
                column[_clean(cell)] = None
        return [list(filter(None, column)) for column in columns]

    def read(self, places: Mapping[str, int], has_paragraphs: bool = False) -> Columns:
        """The rows with something in one of these columns. A cell may span lines only if the table `has_paragraphs`."""
        columns, width = Columns(self.path, [], {name: [] for name in places}), len(self.header)
        headings = [self.header[place] for place in places.values()]
        for line, row in self._rows():
            row += [""] * (width - len(row))
            cells = [_clean(row[place]) for place in places.values()]
            if any(cells) and list(map(str.casefold, cells)) != headings:  # joined files repeat their header
                if any(map(str.strip, row[width:])):
                    raise _problem(self.path, line, "does not fit the header: check its quotes and separators")
                if not has_paragraphs and any("\n" in cell for cell in cells):
                    raise _problem(self.path, line, "has a cell that is not closed in that line: check its quotes")
                columns.lines.append(line)
                for column, cell in zip(columns.cells.values(), cells, strict=True):
                    column.append(sys.intern(cell))  # names repeat
        return columns

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Strictly, or a stray quote in a column of notes would swallow the rows after it."""
        lines, line = islice(io.StringIO(self.text), self.lines_above, None), self.lines_above + 1
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield line, row
                line = self.lines_above + reader.line_num + 1
        except csv.Error as error:
            raise _problem(self.path, line, f"has a cell that is not closed ({error}): check its quotes") from None


def open_csv(path: Path, is_header: RowTest, is_data: RowTest = lambda _: False) -> CsvTable | None:
    """The table under the first header or, without one, from the first row of data. Both tests get loose cells."""
    text = read_text(path, MAX_MEGABYTES)
    if "\0" in text:
        raise SightcheckError(f"{path} is not UTF-8 text: save it as CSV in UTF-8.")
    tops = {delimiter: _top_rows(text, delimiter) for delimiter in ",;\t|"}
    for delimiter, rows in tops.items():
        for _, end, row in rows:
            if is_header(list(map(loose, row))):
                return CsvTable(path, text, delimiter, row, end)
    for delimiter, rows in tops.items():
        above: list[str] = []
        for start, _, row in rows:
            if is_data(list(map(loose, row))):
                return CsvTable(path, text, delimiter, above + [""] * (len(row) - len(above)), start)
            above = row if any(row) else above
    return None


def _top_rows(text: str, delimiter: str) -> list[tuple[int, int, list[str]]]:
    """Each with the number of lines before it, and up to its end."""
    reader = csv.reader(io.StringIO(text[: 1 << 20]), delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    with suppress(csv.Error):  # a wrong delimiter can make one endless cell
        for row in islice(reader, TOP_ROWS):
            rows.append((start, start := reader.line_num, list(map(_clean, row))))
    return rows


def _clean(cell: str) -> str:
    cell = normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell, 1) else cell
