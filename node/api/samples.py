"""Raw samples: stored by the chunk, each chunk under one manifest row that carries its lifetime."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from contextlib import closing
from itertools import islice
from operator import itemgetter

import msgspec

from node import chunk_files
from node.api import addresses
from node.api.row_checks import FieldChecker
from node.api.schemas import users_schema
from node.api.writing import Target, check_batch_size
from node.errors import Invalid, NodeError, command, quoted
from node.retention import policy
from node.runtime import Node, View
from node.stats import chain
from node.store import (
    Address,
    Row,
    RowOptions,
    Schema,
    Span,
    Writing,
    check_depth,
    keys,
)
from node.system import disk
from node.upkeep import chunks
from node.values import limits
from node.values.times import format_time, parse_time_us
from node.values.units import HOUR_US
from node.wire import disk as wire
from node.wire.base import Fields, Key
from node.wire.rows import Rejection

_MANIFEST_FIELDS = ("chunk", "count", "checksum", "first", "last")


class _Chunk:
    def __init__(self, hash: str, timed: list[tuple[int, Fields]]) -> None:
        import zstandard

        timed.sort(key=itemgetter(0))
        plain = msgspec.json.encode(chunk_files.Content([at for at, _ in timed], [sample for _, sample in timed]))
        self.count, self.first_us, self.last_us = len(timed), timed[0][0], timed[-1][0]
        self.packed = zstandard.compress(plain)
        self.file = chunks.describe(self.packed)
        # The same samples get the same key, so a repeat stores nothing.
        key = f"{keys.time_key(self.last_us * 1000)}#{hashlib.sha256(plain).hexdigest()[:16]}"
        self.address: Address = (hash, keys.series_position(key))


def _partition(schema: Schema, hash: str | None) -> str:
    if not schema.info.time_series:
        raise Invalid(
            f"Chunks need a schema with a time field, and {schema.label} has none.",
            command("schema", "create", "Raw", "--hash-field", "source", "--time-field", "time"),
        )
    if clash := {schema.info.key.hash_field, schema.info.time_field} & set(_MANIFEST_FIELDS):
        raise Invalid(f"A manifest needs the name {quoted(clash.pop())} for itself.", "Use other key fields.")
    return addresses.partition_of(schema, hash)


def put(node: Node, request: wire.PutChunks) -> wire.ChunksPut:
    check_batch_size(request.samples)
    with node.store.reading() as tx:
        schema, now_us = users_schema(tx, request.schema), node.guard.now_us()
    hash = _partition(schema, request.hash)
    hours, rejections = _by_hour(schema, hash, request.samples)
    made = [_Chunk(hash, timed) for timed in hours]
    with node.store.reading() as tx:
        schema = tx.reload(schema)
        # During a truncate or a delete, only the writer can tell whether a stored chunk is about to go.
        fresh = [chunk for chunk in made if schema.erasing or not _is_stored(tx.find(schema, chunk.address, now_us))]

    def work(tx: Writing) -> wire.ChunksPut:
        target = Target(tx, schema.label, node.guard.read())
        chain.require_none(tx, schema)
        target.require_date()
        policy.check_chunks(target.schema, target.schema.policy)
        first_us = node.guard.reserve_write_times(len(fresh))
        report = wire.ChunksPut(rejections=rejections)
        for written_us, chunk in enumerate(fresh, start=first_us):
            if not _is_stored(old := target.rows.find(chunk.address)):
                if old:
                    target.rows.delete(old, "replace")
                manifest = _manifest(schema, chunk)
                own = RowOptions(chunk=chunk.file.name, chunk_bytes=chunk.file.bytes)
                report.already_expired += target.rows.put(chunk.address, manifest, written_us, None, own)
                report.chunks += 1
                report.samples += chunk.count
                report.bytes += chunk.file.bytes
        report.unchanged = len(made) - report.chunks
        return report

    with chunks.arriving(node, [chunk.file for chunk in fresh]):
        for chunk in fresh:
            disk.write_private(node.home.chunks / chunk.file.name, chunk.packed)
        if fresh:
            disk.sync(node.home.chunks)
        return node.store.write(work, grows=True)


def _is_stored(row: Row | None) -> bool:
    """An expired manifest is about to be erased, and one that was exported and imported again has no file."""
    return row is not None and row.chunk is not None and not row.expired


def _by_hour(
    schema: Schema, hash: str, samples: list[Fields]
) -> tuple[list[list[tuple[int, Fields]]], list[Rejection]]:
    hours, rejections = defaultdict(list), []
    checker, key = FieldChecker(schema), schema.info.key
    for index, sample in enumerate(samples):
        try:
            checker.check(sample)
            if any(type(value) in (dict, list) for value in sample.values()):
                check_depth(sample)
            if key.hash_field in sample and str(sample[key.hash_field]) != hash:
                raise Invalid(f"Its {quoted(key.hash_field)} is not {quoted(hash)}, the partition being written.", "")
            if sample.get(key.range_field or "") in (None, ""):
                raise Invalid(f"The time field {quoted(key.range_field)} is missing or empty.", "")
            at_us = parse_time_us(sample[key.range_field or ""])
            hours[at_us // HOUR_US].append((at_us, sample))
        except NodeError as error:
            rejections.append(Rejection(index, error.message))
    return list(hours.values()), rejections


def _manifest(schema: Schema, chunk: _Chunk) -> Fields:
    key, last = schema.info.key, format_time(chunk.last_us)
    own = {key.hash_field: chunk.address[0]} if key.hash_field else {}
    facts = (chunk.file.name, chunk.count, chunk.file.sha256, format_time(chunk.first_us), last)
    return {**own, key.range_field or "": last, **dict(zip(_MANIFEST_FIELDS, facts, strict=True))}


def list_chunks(view: View, request: wire.ListChunks) -> wire.ChunksListed:
    with view.store.reading() as tx:
        schema, now_us = tx.schema(request.schema), view.guard.now_us()
        hash = _partition(schema, request.hash)
        since_us, until_us = addresses.time_range_us(request.since, request.until, now_us)
        # A chunk is keyed by its last sample, which is in the same clock hour as its first.
        span = Span(hash, (since_us, b""), (-(-until_us // HOUR_US) * HOUR_US, b""))
        after = addresses.cursor_address(schema, Key(hash, request.cursor)) if request.cursor else None
        with closing(tx.scan(schema, span, now_us, after=after)) as rows:
            manifests = list(islice((row for row in rows if row.chunk), limits.PAGE_ROWS))
        found = [
            wire.ChunkRef(row.key_text, row.at // HOUR_US, parse_time_us(tx.fields(row)["first"])) for row in manifests
        ]
    following = found[-1].range if len(found) == limits.PAGE_ROWS else None
    return wire.ChunksListed(found, format_time(since_us), format_time(until_us), following)


def read_chunk(view: View, request: wire.ReadChunk) -> wire.ChunkSamples:
    with view.store.reading() as tx:
        schema, now_us = tx.schema(request.schema), view.guard.now_us()
        address = (_partition(schema, request.hash), schema.position(request.range))
        row = tx.find(schema, address, now_us)
        file = tx.chunk_file(row.chunk) if row and row.chunk and not row.expired else None
    if row is None or file is None or (packed := chunk_files.read(view.store, view.home.chunks, file)) is None:
        return wire.ChunkSamples([], [])
    content = chunk_files.unpack(packed)
    since_us, until_us = addresses.time_range_us(request.since, request.until, now_us)
    if not row.pinned_in(schema):
        since_us = max(since_us, schema.rules.key_cutoff_us(row.hash, now_us))
    start, end = (bisect_left(content.times_us, at_us) for at_us in (since_us, until_us))
    return wire.ChunkSamples(content.times_us[start:end], content.samples[start:end])
