"""Writing and deleting rows, one at a time or in a batch that is all or nothing."""

import os

import msgspec

from node.api import read_then_write
from node.api.addresses import address_of, key_of, no_such_row
from node.api.row_checks import RowTtl, parse_row_ttl
from node.api.writing import Target, check_batch_size
from node.errors import Invalid, NodeError
from node.runtime import Node
from node.store import (
    PLAIN,
    Address,
    Row,
    RowOptions,
    Writing,
    check_depth,
)
from node.values.times import format_time
from node.wire.base import Fields
from node.wire.rows import BatchMutated, Mutated, Mutation, MutationBatch

_REMOVALS = ("delete", "purge")


def mutate(node: Node, request: Mutation) -> Mutated:
    return _commit(node, [request], None)[0]


def mutate_batch(node: Node, request: MutationBatch) -> BatchMutated:
    check_batch_size(request.mutations)
    results = _commit(node, request.mutations, request.ttl)
    reply = BatchMutated([result.mutation_id for result in results], len(results))
    if any(result.values for result in results):
        reply.values = [result.values or {} for result in results]
    return reply


def _commit(node: Node, mutations: list[Mutation], ttl: str | None) -> list[Mutated]:
    def work(tx: Writing) -> list[Mutated]:
        now_us, first_us = node.guard.now_us(), node.guard.reserve_write_times(len(mutations))
        targets: dict[str, Target] = {}
        results = []
        for index, mutation in enumerate(mutations):
            try:
                # Two names may mean one schema, whose rows must go through one buffer.
                if (target := targets.get(mutation.schema)) is None:
                    label = tx.schema(mutation.schema).label
                    target = targets[mutation.schema] = targets[label] = targets.get(label) or Target(tx, label, now_us)
                results.append(
                    _apply(target, mutation, ttl if mutation.ttl is None else mutation.ttl, first_us + index)
                )
            except NodeError as error:
                error.details |= {"index": index, "cause": error.message}
                if len(mutations) > 1:
                    error.message = f"Mutation {index + 1}: {error.message} Nothing was written."
                raise
        return results

    results = node.store.write(
        work,
        durable=any(mutation.durability != "queued" for mutation in mutations),
        grows=any(mutation.mutation_type not in _REMOVALS for mutation in mutations),
    )
    node.rows_written += len(mutations)
    return results


def _apply(target: Target, mutation: Mutation, ttl_text: str | None, written_us: int) -> Mutated:
    schema = target.schema
    fields = dict(mutation.fields_and_values or ())
    removal = mutation.mutation_type in _REMOVALS
    if removal and mutation.key_value and not fields:
        address = address_of(schema, mutation.key_value)
    else:
        address = _locate(target, mutation, fields, written_us, may_be_now=not removal)
    old = target.rows.find(address)
    alive = old if old and not old.expired else None
    if not alive and (mutation.must_exist or mutation.mutation_type == "purge"):
        raise no_such_row(schema)
    current = target.rows.fields(alive) if alive and (mutation.expected or mutation.increment) else {}
    if mutation.expected:
        read_then_write.check_expected(mutation.expected, current)
    values = read_then_write.incremented(schema, mutation, current) if mutation.increment else {}

    expired = False
    if removal:
        if old:  # even an expired one, which a longer lifetime would otherwise bring back
            target.rows.delete(old, mutation.mutation_type)
    else:
        fields |= values
        target.checker.check(fields)
        ttl = None if ttl_text is None else parse_row_ttl(ttl_text)
        if values and ttl and ttl.ephemeral:
            raise Invalid("An ephemeral row is not stored, so it cannot keep a count.", "Give it a duration.")
        if values and alive:  # a counter's window is not moved by the hits in it
            ttl = None
        merge_into = None if mutation.mutation_type == "put" else alive
        expired = _store(target, address, fields, ttl, written_us, old, merge_into)
    return Mutated(
        os.urandom(16).hex(), key_of(schema, address), alive is not None, expired, values=values or msgspec.UNSET
    )


def _locate(target: Target, mutation: Mutation, fields: Fields, written_us: int, *, may_be_now: bool) -> Address:
    key, time_field = mutation.key_value, target.schema.info.time_field
    timed_now = may_be_now and time_field and time_field not in fields and not (key and key.range)
    while True:
        if timed_now and time_field:
            fields[time_field] = format_time(written_us)
        address = target.locator.with_key(fields, key) if key else target.locator.from_fields(fields)
        if not (timed_now and target.rows.find(address)):
            return address
        written_us += 1


def _store(
    target: Target,
    address: Address,
    fields: Fields,
    ttl: RowTtl | None,
    written_us: int,
    old: Row | None,
    merge_into: Row | None,
) -> bool:
    """Returns whether the row is already expired."""
    if ttl and ttl.ephemeral:
        check_depth(fields)
        target.rows.announce(address, fields, ephemeral=True)
        return False
    own = ttl.own(written_us) if ttl else PLAIN
    if merge_into:
        fields = target.rows.fields(merge_into) | fields
        if ttl is None and (merge_into.expires or merge_into.last_n):
            own = RowOptions(merge_into.expires, merge_into.last_n)
    return target.rows.put(address, fields, written_us, old, own)
