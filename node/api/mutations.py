"""Writing and deleting rows, one at a time or in a batch that is all or nothing."""

import os

import msgspec

from node.api import read_then_write
from node.api.addresses import address_of, key_of, no_such_row
from node.api.inputs import Part, Resume
from node.api.loading import Added, Loader
from node.api.row_checks import parse_row_ttl
from node.api.writing import check_batch_size
from node.errors import Invalid, NodeError
from node.runtime import Node
from node.store import PLAIN, Address, Writing, check_depth
from node.values.times import format_time
from node.wire.base import Fields
from node.wire.rows import BatchMutated, Mutated, Mutation, MutationBatch

_REMOVALS = ("delete", "purge")


def mutate(node: Node, request: Mutation) -> Mutated:
    return _commit(node, [request], None, Resume())[0][0]


def mutate_batch(node: Node, request: MutationBatch) -> BatchMutated:
    check_batch_size(request.mutations)
    results, part = _commit(node, request.mutations, request.ttl, Resume.parse(request.resume))
    reply = BatchMutated([result.mutation_id for result in results], len(results), resume=part.resume().token())
    for mutation, result in zip(request.mutations, results, strict=True):
        reply.unchanged += result.unchanged
        reply.replaced += result.existed and not result.unchanged and mutation.mutation_type not in _REMOVALS
        reply.erased += result.erased
        reply.already_expired += result.expired
    if any(result.values for result in results):
        reply.values = [result.values or {} for result in results]
    return reply


def _commit(node: Node, mutations: list[Mutation], ttl: str | None, before: Resume) -> tuple[list[Mutated], Part]:
    def work(tx: Writing) -> tuple[list[Mutated], Part]:
        clock, first_us = node.guard.read(), node.guard.reserve_write_times(len(mutations))
        part = Part(before, first_us, len(mutations))
        loaders: dict[str, Loader] = {}
        results = []
        for index, mutation in enumerate(mutations):
            try:
                # Two names may mean one schema, whose rows must go through one buffer.
                if (loader := loaders.get(mutation.schema)) is None:
                    label = tx.schema(mutation.schema).label
                    loader = loaders.get(label) or Loader(node, tx, label, clock, part)
                    loaders[mutation.schema] = loaders[label] = loader
                results.append(
                    _apply(loader, mutation, ttl if mutation.ttl is None else mutation.ttl, first_us + index)
                )
            except NodeError as error:
                error.details |= {"index": index, "cause": error.message}
                if len(mutations) > 1:
                    error.message = f"Mutation {index + 1}: {error.message} Nothing was written."
                raise
        for loader in dict.fromkeys(loaders.values()):
            results[-1].erased += loader.finish()
        for loader in dict.fromkeys(loaders.values()):
            loader.fold_displaced()
        return results, part

    if erasing := {each.schema for each in mutations if each.replace or each.mutation_type in _REMOVALS}:
        node.long_jobs.empty_inbox_of(erasing)
    done = node.store.write(
        work,
        durable=any(mutation.durability != "queued" for mutation in mutations),
        grows=any(mutation.mutation_type not in _REMOVALS for mutation in mutations),
    )
    node.rows_written += len(mutations)
    return done


def _apply(loader: Loader, mutation: Mutation, ttl_text: str | None, written_us: int) -> Mutated:
    schema, kind = loader.schema, mutation.mutation_type
    fields = dict(mutation.fields_and_values or ())
    removal = kind in _REMOVALS
    time_field = schema.info.time_field
    has_range = bool(mutation.key_value and mutation.key_value.range)
    timed_now = bool(time_field) and time_field not in fields and not (removal or has_range)
    if timed_now:
        loader.require_date(timed_now=True)
    if removal and mutation.key_value and not fields:
        address = address_of(schema, mutation.key_value)
    else:
        address = _locate(loader, mutation, fields, written_us if timed_now else None)
    # A whole key or a condition names one row. Any other put in a time series joins the rows of its time.
    names_one_row = has_range or timed_now or mutation.expected or mutation.must_exist
    joins = kind == "put" and time_field and not names_one_row
    old = None if joins else loader.rows.find(address)
    alive = old if old and not old.expired else None
    if mutation.expected or mutation.must_exist or kind == "purge":
        loader.require_verdict(address, old)
    if not alive and (mutation.must_exist or kind == "purge"):
        raise no_such_row(schema)
    current = loader.rows.fields(alive) if alive and (mutation.expected or mutation.increment) else {}
    if mutation.expected:
        read_then_write.check_expected(mutation.expected, current)
    values = read_then_write.incremented(schema, mutation, current) if mutation.increment else {}

    added = Added(address, alive is not None, False, False)
    if removal:
        if old:  # even an expired one, which a longer lifetime would otherwise bring back
            loader.delete(address, old, kind)
    else:
        fields |= values
        loader.checker.check(fields)
        ttl = None if ttl_text is None else parse_row_ttl(ttl_text)
        own = ttl.own(written_us) if ttl else PLAIN
        if ttl and ttl.ephemeral:
            if values:
                raise Invalid("An ephemeral row is not stored, so it cannot keep a count.", "Give it a duration.")
            check_depth(fields)
            loader.rows.announce(address, fields, ephemeral=True)
        elif joins:
            added = loader.add(address, fields, written_us, own, replace=mutation.replace)
        elif kind == "put":
            added.expired = loader.write(address, fields, written_us, old, own)
        else:
            if old and not alive:
                loader.keep_for_rollup(old, fields, increments=bool(values))
            # A counter's window is not moved by the hits in it.
            keeps_lifetime = ttl is None or (values and alive)
            added.expired = loader.merge(address, fields, written_us, old, None if keeps_lifetime else own)
    return Mutated(
        os.urandom(16).hex(),
        key_of(schema, added.address),
        added.existed,
        added.expired,
        values=values or msgspec.UNSET,
        unchanged=added.unchanged,
        erased=int(removal and old is not None),
    )


def _locate(loader: Loader, mutation: Mutation, fields: Fields, time_us: int | None) -> Address:
    """With `time_us`, the row gets that time, or the next one that is free."""
    key, time_field = mutation.key_value, loader.schema.info.time_field
    while True:
        if time_us is not None and time_field:
            fields[time_field] = format_time(time_us)
        address = loader.locator.with_key(fields, key) if key else loader.locator.from_fields(fields)
        if time_us is None or not loader.rows.find(address):
            return address
        time_us += 1
