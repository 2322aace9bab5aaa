"""Writing and reading rows, and the audit of erasures."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from node.errors import Conflict
from node.values import limits
from node.values.units import counted
from node.wire.base import Conditions, Count, Fields, Key, Positive, Reply, Strict
from node.wire.schemas import SchemaRef

T = TypeVar("T")
Time = str | int | float


class Expected(Strict):
    type: Literal["absent", "value"]
    field: str
    value: Any = None


class Mutation(Strict, omit_defaults=True):
    """`create` and `update` merge into the row; `put` replaces it.

    In a time series, `put` overwrites a row only with `replace`, a `key_value` that has a range, or a condition.
    With `increment`, `ttl` applies only if the row is created.
    """

    schema: str
    mutation_type: Literal["create", "update", "put", "delete", "purge"]
    fields_and_values: Fields | None = None
    key_value: Key | None = None
    durability: Literal["durable", "queued"] | None = None
    expected: Expected | None = None
    ttl: str | None = None
    type: Literal["mutation"] = "mutation"  # only for LastDB's apps
    must_exist: bool = False
    increment: dict[str, int | float] = {}
    convergence: str | None = None  # only for LastDB's apps, and ignored
    replace: bool = False


class Mutated(Reply):
    """`expired`: the row was stored, but is already past its lifetime. `values`: the results of an increment.

    `unchanged`: a time series had that row already. `erased`: the rows deleted, or displaced by `replace`.
    """

    mutation_id: str  # only for LastDB's apps
    key: Key
    existed: bool
    expired: bool
    success: bool = True  # only for LastDB's apps
    values: Fields | UnsetType = UNSET
    unchanged: bool = False
    erased: int = 0


class MutationBatch(Strict, omit_defaults=True):
    mutations: list[Mutation]
    ttl: str | None = None
    convergence: str | None = None  # only for LastDB's apps, and ignored
    resume: str | None = None


class BatchMutated(Reply):
    """If any mutation has an increment, `values` has the results of each mutation."""

    mutation_ids: list[str]  # only for LastDB's apps
    count: int
    values: list[Fields] | UnsetType = UNSET
    unchanged: int = 0
    replaced: int = 0
    erased: int = 0
    already_expired: int = 0
    resume: str | None = None


class Import(SchemaRef, omit_defaults=True):
    """Either `rows`, or `columns`: for each field a list with one value for each row, which loads faster.

    When one file or stream takes several requests, each passes on the `resume` of the reply before it.
    """

    rows: list[Fields] = []
    replace: bool = False
    columns: dict[str, list[Any]] = {}
    resume: str | None = None


class Rejection(Struct):
    index: int
    message: str


class Imported(Reply):
    """`already_expired` counts those of the other rows that are stored but hidden.

    `erased` counts the earlier rows of a time that `replace` removed, beyond those that it overwrote.
    `already_summarised` counts those of the unchanged rows that were left out, since a rollup has taken them.
    """

    imported: int = 0
    unchanged: int = 0
    replaced: int = 0
    rejected: int = 0
    already_expired: int = 0
    rejections: list[Rejection] = []
    erased: int = 0
    already_summarised: int = 0
    resume: str | None = None


class RangeSpan(Strict):
    start: str
    end: str


class HashSpan(RangeSpan):
    hash: str


class HashPrefix(Strict):
    hash: str
    prefix: str


class HashAndRange(Strict):
    hash: str
    range: str


class Filter(Strict, rename="pascal", omit_defaults=True):
    """At most one of these."""

    hash_key: str | None = None
    range_key: str | None = None
    range_prefix: str | None = None
    range_range: RangeSpan | None = None
    hash_range_key: HashAndRange | None = None
    hash_range_prefix: HashPrefix | None = None
    hash_range_range: HashSpan | None = None
    hash_range_keys: list[tuple[str, str]] | None = None


class Cursor(Key, frozen=True, gc=False):
    """The last key of a page. It carries the first page's count, so that later pages need not count again."""

    total_count: Count | None = None


class Query(Strict, omit_defaults=True):
    """With `bare`, each result is just a row's fields, and a page may be longer."""

    schema_name: str
    fields: list[str] | None = None
    filter: Filter | None = None
    limit: Count | None = None
    offset: Count | None = None
    cursor: Cursor | None = None
    sort_order: Literal["asc", "desc"] | None = None
    since: Time | None = None
    until: Time | None = None
    include_expired: bool = False
    count: bool = True
    where: Conditions = {}
    bare: bool = False

    @property
    def most_rows(self) -> int:
        return limits.BULK_PAGE_ROWS if self.bare else limits.PAGE_ROWS


class Result(Struct, gc=False):
    key: Key
    fields: Fields
    metadata: dict[str, Any] = {}  # only for LastDB's apps
    author_pub_key: None = None  # only for LastDB's apps


class Page(Reply):
    """The counts are null if the query asked for none, and `hidden_expired` also on pages that follow a cursor.

    `skips_undated`: the times asked for leave out some keys. `damaged` describes each block that was skipped.
    """

    results: list[Result]
    total_count: int | None
    hidden_expired: int | None
    returned_count: int
    limit: int
    offset: int
    has_more: bool
    next_cursor: Cursor | None
    skips_undated: bool = False
    damaged: list[str] = []


class BarePage(Page, Generic[T]):
    """The reply to a `bare` query. Read with `Raw` for T, its rows stay JSON."""

    results: list[T]  # type: ignore[assignment]


def skipped_damage(damaged: list[str]) -> Conflict:
    blocks = list(dict.fromkeys(damaged))
    return Conflict(
        f"The rows of {counted(len(blocks), 'damaged block')} were left out. The first: {blocks[0]}",
        "Run `lastdb verify`, and restore a backup to get them back.",
        code="damaged_store",
        details={"damaged": blocks},
    )


class RowRef(SchemaRef):
    key: Key = Key()


class Get(RowRef):
    include_expired: bool = False


class Got(Reply):
    key: Key
    fields: Fields


class ListKeys(SchemaRef):
    limit: Positive | None = None
    cursor: str | None = None


class KeyPage(Struct):
    keys: list[Key]
    has_more: bool
    next_cursor: str | None


class Listed(Reply):
    list: KeyPage


class Export(SchemaRef, omit_defaults=True):
    cursor: Key | None = None
    include_expired: bool = False
    hash: str | None = None
    since: Time | None = None
    until: Time | None = None


class Exported(Reply):
    rows: list[Fields]
    hidden_expired: int | None
    next_cursor: Key | None
    left_behind: list[str] = []
    skips_undated: bool = False
    damaged: list[str] = []


class RawExported(Exported):
    """The same reply, for a client that only passes the rows on."""

    rows: list[Raw]  # type: ignore[assignment]


class Follow(SchemaRef):
    hash: str | None = None


class ReadAudit(Strict):
    """`before` is the `next_before` of the previous page."""

    schema: str | None = None
    limit: Annotated[int, Meta(ge=0, le=10**9)] = 100
    before: Positive | None = None
    since: Time | None = None
    until: Time | None = None


class Erasure(Struct, gc=False):
    at: str
    schema: str
    caller: str
    keys: int
    reason: str


class Ledger(Struct):
    count: int
    entries: list[Erasure]
    next_before: int | None


class LedgerReply(Reply):
    delete_ledger: Ledger


class ChangeEntry(Struct):
    at: str
    schema: str | None
    action: str
    before: Any
    after: Any


class ChangeLog(Reply):
    count: int
    changes: list[ChangeEntry]
    next_before: int | None
