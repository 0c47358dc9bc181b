"""Reads texts and their labels from a file with a text on each line, or from a table."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from litepick.config.samples import SampleSettings
from litepick.core.errors import SampleError, suggest
from litepick.core.files import read_lines, read_text
from litepick.samples.sample_set import LABEL_NAMES
from litepick.samples.table_text import MAX_LINE, is_number

_MAX_FILE_BYTES = 256 * 2**20
_HEAD_LINES = 50
_MAX_TITLE_LINES = 4
_MIN_ROWS_FOR_ROW_NUMBERS = 4  # in fewer rows, classes may all be different too
_SEPARATORS = ("\t", ",", ";", "|")
_ONE_COLUMN = "\x1f"  # a separator that no file uses
# Files that were joined have a byte-order mark in the middle, and files from DOS end in Ctrl-Z.
_INVISIBLE = "\ufeff\x1a"
_UNICODE_LINE_ENDS = "\x85\u2028\u2029"
_MIN_WORDS = 3  # a name or a date seldom has as many
_MIN_TOKEN_IDS = 4  # a line with fewer numbers is not taken for a tokenized text

# The names are in order of preference, and are compared without case, spaces, underscores or hyphens.
_PAIR_NAMES = (
    *(("text", "textpair"), ("text1", "text2"), ("texta", "textb")),
    *(("sentence1", "sentence2"), ("sentencea", "sentenceb"), ("question1", "question2"), ("premise", "hypothesis")),
    *itertools.product(("query", "question"), ("passage", "document", "doc", "sentence", "context", "answer")),
)
_TEXT_NAMES = (
    *("text", "sentence", "review", "content", "comment", "message", "tweet", "utterance", "query", "question"),
    "prompt",
)
_LABEL_NAMES = (*(name for name in LABEL_NAMES if name != "y"), "goldlabel", "sentiment", "intent", "y")
_ROW_NAMES = ("", "id", "idx", "index", "unnamed:0")


class TextRow(NamedTuple):
    line: int  # where the row starts
    texts: tuple[str, ...]  # one text, or a pair
    label: str | None = None


class _Record(NamedTuple):
    line: int
    cells: list[str]


def holds_token_ids(path: Path) -> bool:
    """Returns whether most lines below the first are a row of numbers, with at most a label beside them.

    A header that names a column of texts settles that the numbers are texts, such as phone numbers.
    """

    def is_row_of_numbers(line: str) -> bool:
        pieces = re.findall(r'[^\s,;|"]+', line[:1000])
        numbers = sum(map(is_number, pieces))
        return numbers >= max(_MIN_TOKEN_IDS, len(pieces) - 2)

    lines = _head(path)
    if not lines or _text_columns([_plain_name(name) for name in re.split(r'[\t,;|"]', lines[0])]):
        return False
    lines = lines[1:] or lines
    return 2 * sum(map(is_row_of_numbers, lines)) > len(lines)


def holds_words(path: Path) -> bool:
    """Returns whether most lines below the first consist mainly of letters, and have too few numbers to be features."""

    def is_wordy(line: str) -> bool:
        visible = "".join(line[:1000].split())
        numbers = sum(map(is_number, re.split(r"[\t,;|]", line[:1000])))
        return 2 * sum(map(str.isalpha, visible)) > len(visible) and numbers < _MIN_TOKEN_IDS - 1

    lines = _head(path)
    lines = lines[1:] or lines
    return 2 * sum(map(is_wordy, lines)) > len(lines)


def _head(path: Path) -> list[str]:
    return list(itertools.islice(filter(str.strip, read_lines(path, MAX_LINE)), _HEAD_LINES))


class TextFile:
    """Blank lines are skipped. An empty text in a table is an error, since the rest of its row is there."""

    def __init__(self, path: Path, settings: SampleSettings) -> None:
        self._path, self._settings = path, settings
        self._is_txt = path.suffix.lower() == ".txt"
        self._content = _checked_content(path)
        if not self._is_txt and settings.header is not False:
            self._content = _without_title(self._content)
        csv.field_size_limit(_MAX_FILE_BYTES)  # the default refuses a cell that holds a long document
        self._lines = [
            _Record(number, [text])
            for number, line in enumerate(self._content.split("\n"), start=1)
            if (text := line.strip())
        ]
        self.unused_columns: list[str] = []  # any of these may hold the labels
        self.unused_texts: list[str] = []  # any of these columns may hold the second text of a pair
        self.label_is_guessed = False
        self.doubtful_header_count = 0  # how many lines were left out as headers, although they may be samples
        self.rows = list(self._read()) if self._lines else []
        if not self.rows:
            raise SampleError(f"{path} holds no texts. Write one text on each line.")
        self.text_count = len(self.rows[0].texts)
        self.texts_may_hold_labels = _end_in_classes(self.rows[:_HEAD_LINES])

    def _read(self) -> Iterator[TextRow]:
        if not (records := self._records()):
            return
        has_header = self._settings.header
        if has_header is None:
            has_header = _starts_with_a_header(records)
        header = records[0].cells if has_header else []
        if header and self._settings.header is None and self._may_be_a_sample(header):
            self.doubtful_header_count = sum(record.cells == header for record in records)
        records = [record for record in records if record.cells != header]  # joined files repeat their header
        if not records:
            return
        texts, label = self._columns(header, records)
        if label is not None and not any(record.cells[label] for record in records):
            label = None
        for line, cells in records:
            if not all(cells[column] for column in texts):
                raise SampleError(f"Line {line} of {self._path} has an empty text. Fill it in, or remove the line.")
            if label is not None and not cells[label]:
                raise SampleError(f"Line {line} of {self._path} has no label. Label all of the texts, or none.")
            yield TextRow(line, tuple(cells[column] for column in texts), None if label is None else cells[label])

    def _may_be_a_sample(self, header: list[str]) -> bool:
        if self._is_txt and len(header) == 1:
            return header != ["text"]
        return not _has_known_name(header)

    def _records(self) -> list[_Record]:
        """Returns the rows of the table, all of one width, or the lines of a file that is no table."""
        separator = self._separator()
        if separator is None:
            return self._lines
        # Tables with tabs are often written with no quoting, so that a quote in them belongs to the text.
        plain = list(_parsed(self._content, separator, is_quoted=False))
        is_plain_table = separator in ("\t", _ONE_COLUMN) and len({len(record.cells) for record in plain}) == 1
        try:
            records = list(_parsed(self._content, separator, is_quoted=True))
        except _BadQuote as error:
            if not is_plain_table:
                raise SampleError(
                    f"Line {error.line} of {self._path} has a quote that is not closed where its cell ends. "
                    'Put the whole text in quotes, and write each quote inside it twice, as in "a ""fine"" film".'
                ) from None
            records = plain
        # Only in a CSV file may two stray quotes join the lines between them into one text.
        if is_plain_table and (separator == "\t" or self._is_txt) and len(records) < len(plain):
            records = plain
        width = len(records[0].cells) if records else 0
        for line, cells in records:
            if any(cells[width:]):
                raise SampleError(
                    f"Line {line} of {self._path} has {len(cells)} cells, and the first line has {width}. Put quotes "
                    f"around a text that contains {separator!r}, or save the texts in a .txt file, one on each line."
                )
        return [_Record(line, (cells + [""] * width)[:width]) for line, cells in records]

    def _separator(self) -> str | None:
        """Returns None for a file that has a plain text on each line."""
        lines = [record.cells[0] for record in self._lines[:_HEAD_LINES]]
        for separator in (*_SEPARATORS, _ONE_COLUMN):
            if self._is_a_header(lines[0], separator):
                return separator
        if self._is_txt:
            return "\t" if 2 * sum("\t" in line for line in lines) > len(lines) else None
        for separator in _SEPARATORS:
            rows = list(csv.reader(lines, delimiter=separator))
            if 2 * sum(len(cells) > 1 for cells in rows) > len(rows):
                return separator
        return _ONE_COLUMN

    def _is_a_header(self, line: str, separator: str) -> bool:
        names = _cells_of(line, separator)
        if self._settings.header is False or (len(names) == 1 and separator != _ONE_COLUMN):
            return False
        # A short sentence, such as "Review, please", can contain the name of a column.
        if self._is_txt and self._settings.header is None and f"{separator} " in line:
            return _names_two_columns(names)
        return _has_known_name(names)

    def _columns(self, header: list[str], records: list[_Record]) -> tuple[list[int], int | None]:
        """Returns the columns of the texts, and that of the label."""
        names, width = [_plain_name(name) for name in header], len(records[0].cells)
        label = self._label_column(header, width)
        texts = _text_columns([name if column != label else "" for column, name in enumerate(names)])
        others = [column for column in range(width) if column != label and column not in texts]
        others = [column for column in others if not names or names[column] not in _ROW_NAMES]
        if not texts:
            if label is None and len(others) == 2 and (label := _column_of_classes(records, others)) is not None:
                others.remove(label)
                if _numbers_the_rows(records, label):
                    self.unused_columns, label = [f"column {label}"], None
                self.label_is_guessed = label is not None
            if len(others) != 1:
                raise SampleError(
                    f"litepick cannot tell which of the {width} columns of {self._path} holds the texts. Name it "
                    "`text` in a header line. Name the second text of a pair `text_pair`, and any labels `label`."
                )
            texts, others = others, []
        if len(texts) == 1:
            self.unused_texts = [f"column {header[column]!r}" for column in others if _holds_texts(records, column)]
        if label is None:
            self.unused_columns += [f"column {header[column]!r}" for column in others]
        return texts, label

    def _label_column(self, header: list[str], width: int) -> int | None:
        names, chosen = [_plain_name(name) for name in header], self._settings.label
        if chosen is None:
            return next((names.index(name) for name in _LABEL_NAMES if name in names), None)
        if isinstance(chosen, int) and chosen < width:
            return chosen
        if _plain_name(str(chosen)) in names:
            return names.index(_plain_name(str(chosen)))
        choices = suggest(str(chosen), header) if header else f"Give a number from 0 to {width - 1}."
        raise SampleError(f"samples.label is {chosen!r}, but {self._path} has no such column. {choices}")


class _BadQuote(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def _checked_content(path: Path) -> str:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise SampleError(f"{path} is over the limit of {_MAX_FILE_BYTES >> 20} MB for texts. A few thousand will do.")
    content = read_text(path)
    if "\0" in content:
        raise SampleError(f"{path} is not text. Save it as plain text or CSV, in UTF-8.")
    content = content.translate(dict.fromkeys(map(ord, _INVISIBLE)))
    if "\n" not in content.strip():  # otherwise these are breaks inside a text
        content = content.translate(dict.fromkeys(map(ord, _UNICODE_LINE_ENDS), "\n"))
    # Excel can name the separator in a first line of its own. It is left empty, so the line numbers stay right.
    return re.sub(r"\Asep=.$", "", content, flags=re.MULTILINE)


def _without_title(content: str) -> str:
    """Empties the lines above a table's header, if each of them has only one cell, as a spreadsheet's title does."""
    lines = content.split("\n", _MAX_TITLE_LINES + 1)
    for number, separator in itertools.product(range(len(lines) - 1), _SEPARATORS):
        is_below_a_title = all(sum(map(bool, _cells_of(line, separator))) <= 1 for line in lines[:number])
        if is_below_a_title and _names_two_columns(_cells_of(lines[number], separator)):
            return "\n".join([""] * number + lines[number:])
    return content


def _cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip(' "') for cell in line.split(separator)]


def _parsed(content: str, separator: str, *, is_quoted: bool) -> Iterator[_Record]:
    """Yields each row that is not blank, with the number of its first line."""
    # A space after a closing quote is an error to the csv module, and is invisible to the user.
    lines = list(io.StringIO(re.sub(r'" +$', '"', content, flags=re.MULTILINE)))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            # In a table of one column, `""` is how an empty text is written.
            if any(stripped) or (separator == _ONE_COLUMN and '"' in lines[line - 1]):
                yield _Record(line, stripped)
            line = reader.line_num + 1
    except csv.Error:
        raise _BadQuote(line) from None


def _plain_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _has_known_name(cells: Sequence[str]) -> bool:
    """Returns whether these cells are a header that names the texts, or names the labels beside other columns."""
    names = [_plain_name(cell) for cell in cells]
    is_sentence = any(len(cell.split()) > 3 for cell in cells)
    names_labels = len(names) > 1 and any(name in _LABEL_NAMES and name != "y" for name in names)
    return not is_sentence and (bool(_text_columns(names)) or names_labels)


def _names_two_columns(cells: Sequence[str]) -> bool:
    """Returns whether these cells name a pair of texts, or name a text beside a label or an id."""
    names = [_plain_name(cell) for cell in cells]
    names_another = any(name in (*_LABEL_NAMES, *_ROW_NAMES) for name in names if name)
    return len(_text_columns(names)) >= (1 if names_another else 2)


def _text_columns(names: list[str]) -> list[int]:
    for wanted in (*_PAIR_NAMES, *((name,) for name in _TEXT_NAMES)):
        if all(name in names for name in wanted):
            return [names.index(name) for name in wanted]
    return []


def _column_of_classes(records: Sequence[_Record], columns: list[int]) -> int | None:
    """Returns the only one of the columns that holds numbers, or whose values repeat as classes do."""

    def holds_classes(column: int) -> bool:
        values = [record.cells[column] for record in records]
        return 2 * len(set(values)) <= len(values) or all(map(is_number, values))

    fitting = list(filter(holds_classes, columns))
    if len(fitting) == 2:  # The texts repeat too, but they are longer than their classes.
        return min(fitting, key=lambda column: sum(len(record.cells[column]) for record in records))
    return fitting[0] if fitting else None


def _end_in_classes(rows: Sequence[TextRow]) -> bool:
    """Returns whether texts that have no labels all end in a word that repeats as classes do, as in `so glad;joy`."""
    endings = [row.label is None and re.search(r"[,;|]([\w-]{1,30})$", row.texts[0][-40:]) for row in rows]
    return all(endings) and 2 * len({ending[1] for ending in endings if ending}) <= len(rows)


def _holds_texts(records: Sequence[_Record], column: int) -> bool:
    """Returns whether most cells have several words, or several letters of a script that may have no spaces."""

    def is_text(cell: str) -> bool:
        words = re.findall(r"[^\W\d_]+", cell)
        return (len(words) >= _MIN_WORDS and " " in cell) or sum(not c.isascii() for c in "".join(words)) >= _MIN_WORDS

    cells = [record.cells[column] for record in records[:_HEAD_LINES]]
    return 2 * sum(map(is_text, cells)) > len(cells)


def _numbers_the_rows(records: Sequence[_Record], column: int) -> bool:
    """Returns whether every row has another whole number in this column."""
    values = {record.cells[column] for record in records}
    return len(values) == len(records) >= _MIN_ROWS_FOR_ROW_NUMBERS and all(map(str.isdecimal, values))


def _starts_with_a_header(records: list[_Record]) -> bool:
    """Returns whether the first row names the columns.

    In a table of a text and a class, the cell above the classes decides, since a class may be called `question` too.
    """
    first = records[0].cells
    others = [record for record in records if record.cells != first]
    column = _column_of_classes(others, [0, 1]) if len(first) == 2 and others else None
    if column is not None and (is_number(first[column]) or any(row.cells[column] == first[column] for row in others)):
        return False
    return column is not None or _has_known_name(first)
