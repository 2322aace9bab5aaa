"""Writing in InfluxDB's line protocol."""

from typing import Literal

from msgspec import Struct

from node.wire.base import Reply
from node.wire.schemas import SchemaRef

Precision = Literal["ns", "us", "ms", "s", "m", "h"]


class WriteLines(SchemaRef):
    """`lines` are bytes, and so base64 in JSON, because a line that is not UTF-8 must cost only itself."""

    lines: bytes
    precision: Precision = "ns"


class BadLine(Struct):
    """`line` counts from 1, and `text` is its start. A `well_formed` line was refused by the schema."""

    line: int
    text: str
    message: str
    well_formed: bool


class LinesWritten(Reply):
    """`unchanged` and `already_expired` count some of the `stored` lines. `bad_lines` has the first that were not."""

    stored: int = 0
    unchanged: int = 0
    already_expired: int = 0
    rejected: int = 0
    bad_lines: list[BadLine] = []
