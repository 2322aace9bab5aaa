"""The inbox's deliveries as they are stored, and the one decoded copy of them that all sessions share."""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import filterfalse, repeat
from operator import sub
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import zstandard
from msgspec import Struct

from node.store.engine.session import Session
from node.store.rows.columns import Columns, Form, zstd
from node.store.rows.orderings import NEVER

# A body that claims to be larger is damaged.
_MOST_BODY_BYTES = 16 * 1024 * 1024


class Delivery(Struct, array_like=True):
    """The first line of a delivery. Its rows follow as those of a block do, a partition at a time.

    The rows of `parts[n]` are those from `edges[n]` up to `edges[n + 1]`.
    """

    schema: int
    oldest: int
    parts: Sequence[int]
    edges: Sequence[int]


class _Totals(NamedTuple):
    """Of a delivery and those before it. Write times only rise from one delivery to the next."""

    token: int = 0
    rows: int = 0
    size: int = 0
    partitions: int = 0
    last_written: int = 0


# Some rows in key order, as `Columns.taken_apart` gives them.
Lines = list[list[Any]]


class Contents:
    """Decoded deliveries, which all sessions share. It only grows, so each session can read its own part of it."""

    def __init__(self) -> None:
        self.by_part: dict[int, list[tuple[Form, Lines]]] = {}
        self._by_form: defaultdict[Form, dict[int, Lines]] = defaultdict(dict)
        self.last_times: dict[int, int] = {}  # by partition
        self.oldest: dict[int, int] = {}  # by schema
        self.totals = [_Totals()]  # by the delivery's id
        self.damaged: list[int] = []
        self.parts: list[int] = []  # sorted, when they were last asked for
        self.growing = threading.Lock()

    def add(self, token: int, size: int, delivery: Delivery, rows: Columns) -> None:
        (form, lines), parts, edges, before = rows.taken_apart(), delivery.parts, delivery.edges, self.totals[-1]
        known = self._by_form[form]
        for part in filterfalse(known.__contains__, parts):
            known[part] = [[] for _ in lines]
            self.by_part.setdefault(part, []).append((form, known[part]))
        # These loops run in C, since a request may have as many partitions as rows.
        targets, cuts = zip(*map(known.__getitem__, parts), strict=True), list(map(slice, edges, edges[1:]))
        for lists, line in zip(targets, map(tuple, lines), strict=True):
            deque(map(list.extend, lists, map(line.__getitem__, cuts)), maxlen=0)
        self.last_times.update(zip(parts, map(rows.times.__getitem__, map(sub, edges[1:], repeat(1))), strict=True))
        self.oldest[delivery.schema] = min(delivery.oldest, self.oldest.get(delivery.schema, NEVER))
        self.totals.append(
            _Totals(token, before.rows + rows.count, before.size + size, len(self.by_part), rows.written[-1])
        )

    def read_up_to(self, session: Session, last_id: int) -> None:
        sql = "SELECT id, token, schema, body FROM inbox WHERE id BETWEEN ? AND ? ORDER BY id"
        for id, token, schema_id, body in session.all(sql, (len(self.totals), last_id)):
            try:
                if zstandard.frame_content_size(body) > _MOST_BODY_BYTES:
                    raise zstandard.ZstdError
                head, _, text = zstd.decompress(body).partition(b"\n")
            except zstandard.ZstdError:  # it costs no other delivery its rows
                self.damaged.append(id)
                self.oldest.setdefault(schema_id, NEVER - 1)
                self.totals.append(self.totals[-1]._replace(token=token))
            else:
                self.add(token, len(text), _decode(head), Columns.of_text(text))


_decode = msgspec.json.Decoder(Delivery).decode
# By the token of the first delivery. A long read may still see the inbox as it was before it was last cleared.
_shared: WeakValueDictionary[int, Contents] = WeakValueDictionary()
_latest: deque[Contents] = deque(maxlen=1)  # which stays in memory between transactions


def encode(delivery: Delivery, text: bytes) -> bytes:
    """`text` is that of its rows."""
    return zstd.compress(b"%b\n%b" % (msgspec.json.encode(delivery), text))


def decoded(session: Session, first_token: int, last_id: int, token: int) -> Contents:
    """At least as far as the delivery with that id and token."""
    contents = _shared.get(first_token) or _share(first_token)
    if len(contents.totals) <= last_id:
        with contents.growing:
            known = len(contents.totals) - 1
            if contents.totals[-1].token == (session.one("SELECT token FROM inbox WHERE id = ?", (known,)) or 0):
                contents.read_up_to(session, last_id)
    # The tokens differ if a delivery was rolled back, or if this store is a copy that has gone its own way.
    if len(contents.totals) <= last_id or contents.totals[last_id].token != token:
        contents = Contents()
        contents.read_up_to(session, last_id)
        _shared[first_token] = contents
    session.inbox = contents
    _latest.append(contents)
    return contents


def _share(first_token: int) -> Contents:
    contents = _shared[first_token] = Contents()
    return contents


def remember(
    session: Session, tokens: tuple[int, int, int], id: int, size: int, delivery: Delivery, rows: Columns
) -> None:
    """Spares decoding a delivery that is at hand. The tokens are the first, the one before its own, and its own."""
    first_token, token_before, token = tokens
    session.inbox = contents = _shared.get(first_token) or _share(first_token)
    with contents.growing:
        if (len(contents.totals), contents.totals[-1].token) == (id, token_before):
            contents.add(token, size, delivery, rows)


def let_go() -> None:
    _latest.clear()
