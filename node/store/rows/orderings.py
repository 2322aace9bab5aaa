"""The orders in which a partition's erasable rows can be read without a scan.

In all SQL of this package, `r` is a row and `p` is its partition.
"""

from typing import NamedTuple

UNDATED_KEY = 1
PINNED_ROW = 2
NEVER = 2**62


class Ordering(NamedTuple):
    column: str
    table: str
    erasable: str
    order: str
    oldest: str  # the column of `partitions` that holds the ordering's least value
    counter: str  # the one that counts its rows
    cap: str  # the one that limits that count

    def within(self, low: str, below: str, part: str = "p.id") -> str:
        column = f"r.{self.column}"
        return f"r.part = {part} AND {column} >= {low} AND {column} < {below} AND {self.erasable}"

    @property
    def partitions(self) -> str:
        return f"partitions p INDEXED BY partitions_by_{self.oldest}"

    @property
    def value(self) -> str:
        """Null for a row that is not in the ordering."""
        return f"iif({self.erasable}, r.{self.column}, NULL)"


def _indexed(column: str, oldest: str = "", counter: str = "", cap: str = "") -> Ordering:
    return Ordering(
        column,
        f"rows r INDEXED BY rows_by_{column}",
        f"r.{column} IS NOT NULL AND r.exempt < {PINNED_ROW}",
        f"r.{column}, r.at, r.rest",
        oldest,
        counter,
        cap,
    )


BY_KEY = Ordering("at", "rows r NOT INDEXED", "r.exempt = 0", "r.at, r.rest", "oldest", "ranked", "keep_last")
BY_STAMP = _indexed("stamp", oldest="oldest", counter="ranked", cap="keep_last")
BY_DEADLINE = _indexed("deadline", oldest="first_deadline")
BY_RECENCY = _indexed("recency", counter="recent", cap="last_n")
