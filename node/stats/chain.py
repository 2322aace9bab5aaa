"""Which schema rolls up into which, and whether it may."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress

from node.errors import Conflict, Invalid, NodeError, NotFound, command, quoted
from node.stats.columns import period_start
from node.stats.summary import PERIOD
from node.store import Reading, Schema, Span
from node.values.policy import Settings
from node.values.units import SECOND_US, format_duration
from node.wire.base import Fields

# By schema id, the policies that a change is about to store.
Changes = Mapping[int, Settings | None]


def period_secs(schema: Schema) -> int:
    """0 when the schema has no rollup."""
    return (schema.policy and schema.policy.roll_up_seconds) or 0


def key_fields(schema: Schema) -> tuple[str | None, str | None]:
    return schema.info.key.hash_field, schema.info.key.range_field


def target_of(tx: Reading, schema: Schema, policy: Settings | None) -> Schema | None:
    """The schema that the policy rolls up into. Raises if that is gone or unfit."""
    if policy is None or policy.into is None:
        return None
    target = tx.find_schema(policy.into)
    if target is None:
        raise NotFound(
            f"{schema.label} cannot roll up into {quoted(policy.into)}: there is no such schema.",
            _create_command(schema, policy.into),
            code="unknown_schema",
        )
    if key_fields(target) != key_fields(schema) or not target.info.time_series:
        raise unfit(schema, target, "its key fields are not the same")
    if not target.info.any_fields:
        raise unfit(schema, target, "it takes only the fields that it declares")
    if target.has_chunks or target.info.system:
        raise unfit(schema, target, "it holds chunks" if target.has_chunks else "the node alone writes it")
    return target


def unfit(schema: Schema, target: Schema, cause: str, hint: str | None = None) -> Conflict:
    return Conflict(
        f"{schema.label} cannot roll up into {target.label}: {cause}.",
        hint or f"Give it a schema of its own: {_create_command(schema, f'{schema.label}Rollup')}",
        code="unfit_rollup",
    )


def _create_command(like: Schema, name: str) -> str:
    hash_field, time_field = key_fields(like)
    partitions = ("--hash-field", hash_field) if hash_field else ()
    return command("schema", "create", name[:80], *partitions, "--time-field", time_field or "")


def rollups(tx: Reading, schema: Schema) -> list[Schema]:
    """The schemas that this one's rows pass through, finest first, as far as they are there and fit."""
    chain = [schema]
    with suppress(NodeError):
        while (target := target_of(tx, chain[-1], chain[-1].policy)) and all(target.id != each.id for each in chain):
            chain.append(target)
    return chain[1:]


def trouble(tx: Reading, schema: Schema, policy: Settings | None) -> str | None:
    """Why the policy's rollup would keep nothing, if that is so."""
    try:
        target = target_of(tx, schema, policy)
    except NodeError as error:
        return error.message
    if policy and target and (kept := target.policy) and not kept.into:
        by_key = kept.age_from == policy.age_from == "key"
        if by_key and kept.ttl_seconds and kept.ttl_seconds <= (policy.ttl_seconds or 0):
            return f"The lifetime of {target.label} is no longer than this one, so its rows expire as they are made."
    return None


def still_holding(tx: Reading, schema: Schema, span: Span) -> list[str]:
    """The rollups that have rows for the partition and times of `span`, which a user's delete leaves as they are."""
    candidates, holding = list(steps(tx, schema)), []
    for secs, ended in _ended_rollups(tx, schema):
        candidates += [(secs, ended), *steps(tx, ended)]
    for secs, rollup in candidates:
        low_us = max(period_start(span.low[0], secs * SECOND_US), 0)
        if _first_fields(tx, rollup, Span(span.hash, (low_us, b""), span.high)):
            holding.append(rollup.label)
    return holding


def steps(tx: Reading, schema: Schema) -> Iterator[tuple[int, Schema]]:
    """Each of its rollups, after the period of that one's rows."""
    targets = rollups(tx, schema)
    return zip(map(period_secs, [schema, *targets]), targets, strict=False)


def _ended_rollups(tx: Reading, schema: Schema) -> Iterator[tuple[int, Schema]]:
    """Schemas of summaries that nothing rolls up into any more, and that have the keys to have been this one's."""
    fed = {schema.id, *(target.id for _, _, target in _links(tx, {}))}
    for other in tx.all_schemas() if schema.info.time_series else ():
        if other.id not in fed and other.info.time_series and key_fields(other) == key_fields(schema):
            with suppress(NodeError):  # another schema's damage must not stand in the way
                if type(secs := _first_fields(tx, other, Span()).get(PERIOD)) is int and secs > 0:
                    yield secs, other


def _first_fields(tx: Reading, schema: Schema, span: Span) -> Fields:
    """Empty when the span has no row."""
    with closing(tx.scan(schema, span, 0, include_expired=True)) as rows:
        return tx.fields(first) if (first := next(rows, None)) else {}


def _links(tx: Reading, changes: Changes) -> Iterator[tuple[Schema, int, Schema]]:
    """Each source, with its period and its target, as they will be after the changes."""
    for schema in {each.id: each for each in (*tx.expiring_schemas(), *map(tx.schema_by_id, changes)) if each}.values():
        policy = changes.get(schema.id, schema.policy)
        if policy and policy.into and (target := tx.find_schema(policy.into)):
            yield schema, policy.roll_up_seconds or 0, target


def source_of(tx: Reading, schema: Schema) -> Schema | None:
    """The schema that rolls up into this one."""
    return next((each for each in tx.expiring_schemas() if each.policy and each.policy.into == schema.label), None)


def require_none(tx: Reading, schema: Schema) -> None:
    """Before chunks are stored, since a rollup would fold their manifests and lose their samples."""
    for source, _, target in _links(tx, {}):
        if schema.id in (source.id, target.id):
            raise Conflict(
                f"{source.label} rolls up into {target.label}, so neither can hold chunks.",
                "Put the chunks in a schema of their own, or store the samples as rows with `lastdb import`.",
                code="unfit_rollup",
            )


def check(tx: Reading, schema: Schema, changes: Changes) -> None:
    """Refuses a new rollup that could not work, and writes its target's full name into its policy."""
    policy, old = changes[schema.id], schema.policy or Settings()
    if policy is None or policy.into is None:
        return
    if (policy.into, policy.roll_up_seconds) == (old.into, old.roll_up_seconds):
        return
    if not schema.info.time_series or schema.has_chunks or schema.info.system:
        cause = "is the node's own" if schema.info.system else "holds chunks" if schema.has_chunks else "has none"
        raise Invalid(
            f"Only the rows of a schema with a time field can roll up, and {schema.label} {cause}.",
            command("schema", "create", "Metrics", "--hash-field", "series", "--time-field", "time"),
            code="unfit_rollup",
        )
    if target := target_of(tx, schema, policy):
        # A short name could come to mean another schema.
        policy.into = target.label
        _check_links(tx, schema, target, changes)
        if (first := _first_fields(tx, target, Span())) and PERIOD not in first:
            raise unfit(schema, target, "it has rows that no rollup wrote")


def _check_links(tx: Reading, schema: Schema, target: Schema, changes: Changes) -> None:
    links = {source.id: (source, seconds, into) for source, seconds, into in _links(tx, changes)}
    reached = target
    for _ in links:
        if reached.id == schema.id:
            raise unfit(schema, target, f"its rows would come back to {schema.label}")
        reached = links[reached.id][2] if reached.id in links else reached
    for source, seconds, into in links.values():
        if into.id == target.id and source.id != schema.id:
            raise unfit(schema, target, f"{source.label} already does, and `stats` could not tell their rows apart")
        if schema.id in (source.id, into.id) and into.id in links and links[into.id][1] % seconds:
            raise Invalid(
                f"{into.label} would have rows of {format_duration(seconds)}, "
                f"which do not fit whole into its own periods of {format_duration(links[into.id][1])}.",
                "Make the later --roll-up a multiple of the earlier one.",
                code="unfit_rollup",
            )
