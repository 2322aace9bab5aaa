"""Which rows `--where` chooses, in `query` and in `stats`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from node.stats.columns import Rows
from node.store import is_one_text
from node.wire.base import Conditions

_decode = msgspec.json.Decoder(int | float | bool).decode


class Where:
    """The command line cannot say whether 80 is text or a number, so a value matches in either form."""

    def __init__(self, conditions: Conditions) -> None:
        self._forms = {name: _forms(value) for name, value in conditions.items()}

    def select(self, rows: Rows) -> Sequence[int]:
        """The indexes of the rows that meet every condition, in order."""
        chosen: Sequence[int] = range(len(rows.times))
        for name, forms in self._forms.items():
            if not chosen or name not in rows.names:
                return ()
            cells = rows.column(name)
            if is_one_text(cells):
                chosen = chosen if cells[0] in forms else ()
            else:
                # In Python True equals 1, which it must not here.
                is_bool = type(forms[-1]) is bool
                chosen = [
                    index
                    for index in chosen
                    if (cell := cells[index]) in forms and (type(cell) is str or (type(cell) is bool) is is_bool)
                ]
        return chosen


def _forms(value: Any) -> tuple[Any, ...]:
    """As text, and then as the number or bool that the text spells, if it does."""
    if type(value) is not str:
        return msgspec.json.encode(value).decode(), value
    try:
        return value, _decode(value)
    except (msgspec.DecodeError, UnicodeError):
        return (value,)
