"""Values that read in two ways, such as 1,234 and 03/04/2024, and how the rest of a file settles them."""

import marshal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any, TypeVar

from lastdb_cli.files.lines import BadLine, Row, Rows
from node.errors import Invalid, quoted

T = TypeVar("T")
# By field. Each raises ValueError with a sentence for the user, or Undecided.
Readers = dict[str, Callable[[Any], Any]]

_ROWS_TO_OVERTURN_PRESUMPTION = 1_000


@dataclass
class Convention:
    """A choice that a file makes once. The first value that fits only one choice makes it."""

    hint: str
    choice: str | None = None
    presumed: str | None = None
    # Whether a value that fits only the other choice casts doubt on the whole file, or only on its line.
    conflict_is_fatal: bool = False

    def pick(self, text: str, readings: dict[str, T]) -> T:
        """`readings` has the value of `text` under each choice that it fits."""
        if self.choice is None:
            if len(readings) == 1:
                [self.choice] = readings
            elif len(values := set(readings.values())) == 1:
                return values.pop()
            else:
                options = " or ".join(f"{value} ({choice})" for choice, value in readings.items())
                raise Undecided(self, f"{quoted(text)} may be {options}, and nothing in the file settles it.")
        if self.choice in readings:
            return readings[self.choice]
        conflict = f"{quoted(text)} does not fit the rest of the file ({self.choice})."
        if self.conflict_is_fatal:
            raise Invalid(conflict, self.hint)
        raise ValueError(f"{conflict} {self.hint}")


class Undecided(Exception):
    def __init__(self, convention: Convention, message: str) -> None:
        super().__init__(message)
        self.convention = convention


def convert(rows: Rows, name: str, constants: Row, readers: Readers, time_field: str | None) -> Rows:
    """Read each row's values. At one in doubt, look ahead for evidence, then go on from that row."""
    every_reader = list(readers.items())
    # An exported row has its key already, and its time must stay as it was stored.
    keyed_readers = [(field, read) for field, read in every_reader if field != time_field]
    while True:
        for line, row in rows:
            if isinstance(row, BadLine):
                yield line, row
                continue
            converted = row | constants
            try:
                for field, read in keyed_readers if row.get("_key") else every_reader:
                    converted[field] = read(converted.get(field))
            except ValueError as error:
                yield line, BadLine(line, f"{field}: {error}")
            except Invalid as error:
                raise Invalid(f"{name}, line {line}: {error.message}", error.hint) from None
            except Undecided as doubt:
                rows = _look_ahead(chain([(line, row)], rows), readers, doubt.convention)
                if doubt.convention.choice is None:
                    raise Invalid(f"{name}, line {line}: {doubt}", doubt.convention.hint) from None
                break
            else:
                yield line, converted
        else:
            return


def _look_ahead(rows: Rows, readers: Readers, convention: Convention) -> Rows:
    """Read until a row settles `convention`, and return all the rows. They wait on disk: it may be far."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (_replay closes it)
    for line, row in islice(rows, _ROWS_TO_OVERTURN_PRESUMPTION if convention.presumed else None):
        if isinstance(row, BadLine):
            marshal.dump((line, row.message), spool)
            continue
        marshal.dump((line, row), spool)
        for field, read in readers.items():
            with suppress(ValueError, Invalid, Undecided):
                read(row.get(field))
        if convention.choice:
            break
    convention.choice = convention.choice or convention.presumed
    if convention.choice is None:
        spool.close()
    return chain(_replay(spool), rows)


def _replay(spool: IO[bytes]) -> Iterator[tuple[int, Row | BadLine]]:
    with spool, suppress(EOFError):
        spool.seek(0)
        while True:
            line, row = marshal.load(spool)
            yield line, BadLine(line, row) if isinstance(row, str) else row
