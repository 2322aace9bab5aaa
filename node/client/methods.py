"""The client's methods, each of which builds a request and picks from the reply."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, TypeVar

import msgspec

from node.client import conversion
from node.client.calls import Caller
from node.client.conversion import Duration, KeyPart, Moment
from node.errors import Invalid, NotFound
from node.system import environment
from node.wire import deleting, disk, retention, routes, rows, schemas
from node.wire import stats as summaries
from node.wire.base import Conditions, Fields, Key, Nothing
from node.wire.routes import Request, Response, Route
from node.wire.status import Status

_Page = TypeVar("_Page", bound=rows.Page)
_Exported = TypeVar("_Exported", bound=rows.Exported)
_AnyPage = TypeVar("_AnyPage", bound=rows.Page | rows.Exported)
_FieldsPage = rows.BarePage[Fields]


def _reporting_damage(pages: Iterable[_AnyPage]) -> Iterator[_AnyPage]:
    damaged = []
    for page in pages:
        damaged += page.damaged
        yield page
    if damaged:
        raise rows.skipped_damage(damaged)


class Client(Caller):
    """One client serves a whole program, across threads and forks. Failures are `node.errors.NodeError`s.

    The methods cover everyday work; `call` reaches every operation in `node.wire.routes`.
    """

    def create_schema(
        self,
        name: str,
        *,
        hash_field: str | None = None,
        range_field: str | None = None,
        time_field: str | None = None,
        fields: Mapping[str, schemas.FieldType | None] | None = None,
    ) -> schemas.Declared:
        """Without `fields`, the schema takes any."""
        if range_field is not None and time_field is not None:
            raise Invalid("A time field is a range field, and a schema has only one.", "Give one of the two.")
        key = schemas.KeyFields(hash_field, range_field if time_field is None else time_field)
        definition = schemas.Definition(
            name,
            key=key,
            fields=[field for field in (key.hash_field, key.range_field, *(fields or ())) if field is not None],
            field_types={field: kind for field, kind in (fields or {}).items() if kind},
            time_series=time_field is not None,
            any_fields=not fields,
        )
        return self.call(routes.DECLARE, schemas.Declare(definition))

    def schema(self, name: str) -> schemas.SchemaInfo:
        return self.call(routes.SCHEMA, schemas.SchemaRef(name)).schema

    def put(
        self, schema: str, fields: Fields, *, ttl: Duration | None = None, durable: bool = True, replace: bool = False
    ) -> Key:
        """Replace the row that has its key. A time series keeps the other rows of that time, unless `replace`.

        `ttl` is forever, ephemeral, time:MS, last:N or a duration.
        """
        mutation = rows.Mutation(schema, "put", fields, ttl=conversion.row_ttl(ttl), replace=replace)
        mutation.durability = "durable" if durable else "queued"
        return self.call(routes.MUTATE, mutation).key

    def merge(self, schema: str, fields: Fields, *, ttl: Duration | None = None) -> Key:
        """Set these fields and keep the row's others, and its own lifetime unless `ttl` is given."""
        return self.call(routes.MUTATE, rows.Mutation(schema, "update", fields, ttl=conversion.row_ttl(ttl))).key

    def update(self, schema: str, fields: Fields, *, ttl: Duration | None = None) -> bool:
        """As `merge`, but False when the row is absent or expired, and then nothing is written."""
        mutation = rows.Mutation(schema, "update", fields, ttl=conversion.row_ttl(ttl), must_exist=True)
        return self._unless_absent(routes.MUTATE, mutation) is not None

    def increment(
        self, schema: str, fields: Fields, field: str, by: float = 1, *, ttl: Duration | None = None
    ) -> int | float:
        """Merge `fields`, add `by` to `field`, and return its new value. `ttl` applies only if this creates the row."""
        mutation = rows.Mutation(schema, "update", fields, ttl=conversion.row_ttl(ttl), increment={field: by})
        value: float = (self.call(routes.MUTATE, mutation).values or {})[field]
        return value

    def compare_and_swap(
        self, schema: str, fields: Fields, field: str, expected: Any, *, ttl: Duration | None = None
    ) -> Key:
        """As `merge`, but only if `field` now has the `expected` value, where None means absent.

        Otherwise it raises `Conflict`, with the value that it found as `details["actual"]`.
        """
        condition = rows.Expected("value", field, expected)
        mutation = rows.Mutation(schema, "update", fields, ttl=conversion.row_ttl(ttl), expected=condition)
        return self.call(routes.MUTATE, mutation).key

    def put_many(
        self, schema: str, many: Iterable[Fields], *, ttl: Duration | None = None, replace: bool = False
    ) -> int:
        """All or nothing."""
        mutations = [rows.Mutation(schema, "put", fields, replace=replace) for fields in many]
        return self.call(routes.MUTATE_BATCH, rows.MutationBatch(mutations, conversion.row_ttl(ttl))).count

    def import_rows(
        self, schema: str, many: Sequence[Fields], *, replace: bool = False, resume: str | None = None
    ) -> rows.Imported:
        """Store the good rows and name the bad ones. Safe to repeat.

        To send one input in several calls, give each the `resume` of the reply before it.
        """
        return self.call(routes.IMPORT, rows.Import(schema, list(many), replace, resume=resume))

    def get(self, schema: str, hash: KeyPart | None = None, range: KeyPart | None = None) -> Fields | None:
        """None when the row is absent or expired."""
        got = self._unless_absent(routes.GET, rows.Get(schema, conversion.key(hash, range)))
        return got.fields if got else None

    def _unless_absent(self, route: Route[Request, Response], request: Request) -> Response | None:
        """None for an absent row. An absent schema is still an error."""
        try:
            return self.call(route, request)
        except NotFound as error:
            if error.code != NotFound.code:
                raise
            return None

    def delete(self, schema: str, hash: KeyPart | None = None, range: KeyPart | None = None) -> bool:
        """Whether there was such a row."""
        return self.call(routes.MUTATE, rows.Mutation(schema, "delete", key_value=conversion.key(hash, range))).existed

    def delete_rows(
        self,
        schema: str,
        hash: KeyPart | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        note: str | None = None,
        user: str | None = None,
        confirm: bool = False,
        dry_run: bool = False,
    ) -> deleting.Deleted:
        """Erase a partition or a span of time, which needs `confirm`. The audit keeps `note`, `user` and the count."""
        times = conversion.moment(since), conversion.moment(until)
        request = deleting.Delete(schema, conversion.key_part(hash), None, *times, note, user or environment.user())
        request.confirm_expire_existing, request.dry_run = confirm, dry_run
        return self.call(routes.DELETE, request)

    def pages(self, query: rows.Query) -> Iterator[rows.Page]:
        """Every page. Here `query.limit` is for all pages together, and None is no limit."""
        return self.pages_as(_FieldsPage if query.bare else rows.Page, query)

    def pages_as(self, kind: type[_Page], query: rows.Query) -> Iterator[_Page]:
        wanted = query.limit
        while True:
            size = query.most_rows if wanted is None else min(wanted, query.most_rows)
            yield (page := self._call_for(kind, routes.QUERY, msgspec.structs.replace(query, limit=size)))
            wanted = None if wanted is None else wanted - page.returned_count
            if page.next_cursor is None or wanted == 0:
                return
            query = msgspec.structs.replace(query, cursor=page.next_cursor)

    def query(
        self,
        schema: str,
        hash: KeyPart | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        where: Conditions | None = None,
        limit: int | None = None,
        descending: bool = False,
        include_expired: bool = False,
    ) -> Iterator[Fields]:
        """In key order. `since` and `until` are times, or durations meaning that long ago.

        If it has to skip a damaged block, it raises `damaged_store` after the last row that it can read.
        """
        query = rows.Query(
            schema,
            filter=rows.Filter(hash_key=conversion.key_part(hash)),
            limit=limit,
            sort_order="desc" if descending else "asc",
            since=conversion.moment(since),
            until=conversion.moment(until),
            include_expired=include_expired,
            count=False,
            where=where or {},
            bare=True,
        )
        pages = _reporting_damage(self.pages_as(_FieldsPage, query))
        return chain.from_iterable(page.results for page in pages)

    def count(
        self,
        schema: str,
        hash: KeyPart | None = None,
        *,
        where: Conditions | None = None,
        include_expired: bool = False,
    ) -> int:
        wanted = rows.Filter(hash_key=conversion.key_part(hash))
        query = rows.Query(schema, filter=wanted, limit=0, include_expired=include_expired, where=where or {})
        (page,) = _reporting_damage([self.call(routes.QUERY, query)])
        return page.total_count or 0

    def stats(
        self,
        schema: str,
        field: str,
        hash: KeyPart | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        where: Conditions | None = None,
        by: str | Sequence[str] = (),
        every: Duration | None = None,
    ) -> summaries.StatsReply:
        """Count, min, max, mean, sum and last of a field, over the schema and its rollups."""
        request = summaries.Stats(
            schema,
            field,
            conversion.key_part(hash),
            conversion.moment(since),
            conversion.moment(until),
            where or {},
            [by] if isinstance(by, str) else list(by),
            None if every is None else conversion.seconds(every),
        )
        return self.call(routes.STATS, request)

    def partitions(self, schema: str, *, silent_for: Duration | None = None) -> Iterator[summaries.Partition]:
        """In order of hash. With `silent_for`, only those whose newest row is older than that."""
        return (each for page in self.partition_pages(schema, silent_for=silent_for) for each in page.partitions)

    def partition_pages(self, schema: str, *, silent_for: Duration | None = None) -> Iterator[summaries.Partitions]:
        request = summaries.ListPartitions(schema, None if silent_for is None else conversion.seconds(silent_for))
        while True:
            yield (page := self.call(routes.PARTITIONS, request))
            if page.next_cursor is None:
                return
            request.cursor = page.next_cursor

    def export_pages(
        self,
        schema: str,
        hash: KeyPart | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        include_expired: bool = False,
    ) -> Iterator[rows.Exported]:
        """Rows for `import_rows`, chosen as by `query`, which also says what becomes of a damaged block."""
        moments = conversion.moment(since), conversion.moment(until)
        request = rows.Export(schema, None, include_expired, conversion.key_part(hash), *moments)
        return _reporting_damage(self.export_pages_as(rows.Exported, request))

    def export_pages_as(self, kind: type[_Exported], request: rows.Export) -> Iterator[_Exported]:
        while True:
            yield (page := self._call_for(kind, routes.EXPORT, request))
            if page.next_cursor is None:
                return
            request.cursor = page.next_cursor

    def set_retention(
        self, schema: str, ttl: Duration | None = None, *, confirm: bool = False, **settings: Any
    ) -> retention.RetentionReply:
        """`settings` have the names of the command's options or of `node.wire.policy.Settings`.

        `confirm` allows a change that takes most rows.
        """
        settings = conversion.settings({**settings, "ttl": ttl})
        request = retention.Retention(action="set", schema=schema, confirm_expire_existing=confirm, **settings)
        return self.call(routes.RETENTION, request)

    def get_retention(self, schema: str) -> retention.RetentionReply:
        return self.call(routes.POLICY, schemas.SchemaRef(schema))

    def clear_retention(self, schema: str, *only: str) -> retention.RetentionReply:
        return self.call(routes.RETENTION, retention.Retention(action="clear", schema=schema, only=list(only)))

    def sweep(self, schema: str | None = None) -> retention.Swept:
        return self.call(routes.SWEEP, retention.Sweep(schema))

    def status(self) -> Status:
        return self.call(routes.STATUS, Nothing()).status

    def put_samples(self, schema: str, hash: KeyPart | None, samples: Sequence[Fields]) -> disk.ChunksPut:
        """Store raw samples as one chunk for each clock hour that they touch."""
        return self.call(routes.PUT_CHUNKS, disk.PutChunks(schema, conversion.key_part(hash), list(samples)))

    def samples(
        self, schema: str, hash: KeyPart | None, *, since: Moment | None = None, until: Moment | None = None
    ) -> Iterator[Fields]:
        """In time order. Only chunks that overlap are in memory together."""
        span = disk.ListChunks(schema, conversion.key_part(hash), conversion.moment(since), conversion.moment(until))
        for _, hour in groupby(self._chunks(span), key=lambda chunk: chunk.hour):
            waiting: list[tuple[int, int, int, Fields]] = []
            for number, chunk in enumerate(sorted(hour, key=lambda chunk: chunk.first_us)):
                while waiting and waiting[0][0] < chunk.first_us:
                    yield heapq.heappop(waiting)[3]
                read = self.call(
                    routes.READ_CHUNK, disk.ReadChunk(schema, span.hash, span.since, span.until, range=chunk.range)
                )
                waiting += [(at, number, i, read.samples[i]) for i, at in enumerate(read.times_us)]
                waiting.sort()
            yield from (entry[3] for entry in sorted(waiting))

    def _chunks(self, span: disk.ListChunks) -> Iterator[disk.ChunkRef]:
        while True:
            page = self.call(routes.LIST_CHUNKS, span)
            span.since, span.until, span.cursor = page.since, page.until, page.next_cursor
            yield from page.chunks
            if page.next_cursor is None:
                return
