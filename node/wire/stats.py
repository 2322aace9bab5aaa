"""Summaries of a field, and of a schema's partitions."""

from typing import Annotated

from msgspec import Meta, Struct

from node.values.policy import Seconds
from node.wire.base import Conditions, Fields, Reply
from node.wire.rows import Time
from node.wire.schemas import SchemaRef


class Stats(SchemaRef):
    field: str
    hash: str | None = None
    since: Time | None = None
    until: Time | None = None
    where: Conditions = {}
    by: Annotated[list[str], Meta(max_length=16)] = []
    every_seconds: Seconds | None = None


class Group(Struct, gc=False):
    """`by` has the value of each field that was grouped by, and `time` the start of the period, if one was given."""

    by: Fields
    time: str | None
    count: int
    min: int | float
    max: int | float
    mean: int | float
    sum: int | float
    last: int | float


class StatsReply(Reply):
    """`skipped` counts the values that are not numbers. `notes` say where a rollup has less detail than asked."""

    groups: list[Group]
    skipped: int
    notes: list[str]


class ListPartitions(SchemaRef):
    """`cursor` is the `next_cursor` of the previous page."""

    silent_for_seconds: Seconds | None = None
    cursor: str | None = None


class Partition(Struct, gc=False):
    """Of its unexpired rows. The times are null when it has no dated key."""

    hash: str | None
    rows: int
    oldest: str | None
    newest: str | None


class Partitions(Reply):
    partitions: list[Partition]
    next_cursor: str | None
