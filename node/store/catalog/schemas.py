"""Schemas, their names and their policies."""

from functools import cached_property
from typing import Any, Self

import msgspec

from node.errors import Conflict, NotFound, TooLarge, close_names, command, quoted
from node.store.catalog import audit
from node.store.engine.session import Event, Session, to_json
from node.store.expiry.rules import Pins, Rules, natural_age
from node.store.expiry.spec import Columns, ExpirySpec
from node.store.rows import keys
from node.values import limits
from node.values.policy import Settings, from_stored
from node.wire.base import Key


class KeyRecord(msgspec.Struct):
    hash_field: str | None
    range_field: str | None


class SchemaRecord(msgspec.Struct):
    """A schema's definition as it is stored. Homes hold these names, so they must not change."""

    identity_hash: str
    label: str
    descriptive_name: str
    owner_app_id: str | None
    schema_type: str
    key: KeyRecord
    fields: list[str]
    field_types: dict[str, str]
    time_series: bool
    any_fields: bool
    created_at: str
    system: bool

    @classmethod
    def like(cls, description: object) -> Self:
        return msgspec.convert(description, cls, from_attributes=True)

    @property
    def time_field(self) -> str | None:
        return self.key.range_field if self.time_series else None


_decode_info = msgspec.json.Decoder(SchemaRecord).decode
_decode_spec = msgspec.json.Decoder(ExpirySpec).decode


class Schema:
    """A schema as one transaction sees it. Never changed: the catalog hands out a new one instead."""

    def __init__(self, id: int, record: Any, pins: Pins) -> None:
        info, spec, is_indexed, is_counted, erasing, own_lifetimes, has_chunks, paused, proposal, policy, set_at = (
            record
        )
        self.id = id
        self.info = _decode_info(info)
        self.label = self.info.label
        self.layout = self.info.schema_type
        self.partitioned = self.layout == "HashRange"
        self.is_series = self.info.key.range_field is not None
        self.position = keys.series_position if self.is_series else keys.plain_position
        self.spec = _decode_spec(spec)
        self.is_indexed = bool(is_indexed)
        self.is_counted = bool(is_counted)
        self.erasing = bool(erasing)
        self.own_lifetimes = bool(own_lifetimes)
        self.has_chunks = bool(has_chunks)
        self.paused = bool(paused)
        self.proposal = from_stored(proposal) if proposal else None
        self.pins = pins
        self.policy_set_us: int | None = set_at
        self.policy: Settings | None = None
        self.policy_error: str | None = None
        try:
            self.policy = None if policy is None else from_stored(policy)
        except msgspec.DecodeError as error:
            self.policy_error = f"its stored policy is unreadable ({error})"

    @cached_property
    def rules(self) -> Rules:
        """An unreadable policy expires nothing."""
        return Rules(self.layout, self.policy, self.pins)

    @cached_property
    def ready(self) -> bool:
        """Whether the stored expiry columns and counters suit the rules. Until they do, nothing may be swept."""
        return self.is_counted and self.spec == self.rules.spec

    def columns_for(self, spec: ExpirySpec) -> Columns:
        """The stored columns where they are right for `spec`, since those are quicker to read."""
        if not self.is_indexed:
            return spec.derived
        columns = spec.stored if spec.indexes_rows_as(self.spec) else spec.derived
        same_classes = spec.classes == self.spec.classes
        return columns._replace(cls=spec.stored.cls if same_classes else spec.derived.cls)

    @cached_property
    def expired_sql(self) -> str:
        return self.rules.expired_sql(self.columns_for(self.rules.spec))

    @cached_property
    def takes_deliveries(self) -> bool:
        """Whether its new rows may wait in the inbox. A cap must count every row, so it allows none."""
        spec = self.spec
        return self.info.time_series and self.ready and spec.packs and not (spec.keep_last or spec.max_bytes)

    @property
    def has_deadlines(self) -> bool:
        return self.own_lifetimes or self.spec.expires_field is not None

    def key(self, hash: str, text: str) -> Key:
        """The key that users know, from a partition's hash and the key within it."""
        if self.is_series:
            return Key(hash if self.partitioned else None, text)
        return Key(text if self.layout == "Hash" else None)


def get(session: Session, schema_id: int) -> Schema | None:
    if (schema := session.cache.get(("schema", schema_id))) is None:
        record = session.one(
            """SELECT info, expiry_spec, is_indexed, is_counted, erasing, own_lifetimes, has_chunks, paused,
                iif(proposal_open, proposal, NULL), CAST(settings AS BLOB), set_at
            FROM schemas LEFT JOIN policies ON schema = id WHERE id = ?""",
            (schema_id,),
        )
        if record is None:
            return None
        wide = session.all(
            "SELECT scope, hash FROM pins WHERE schema = ? AND scope IN ('schema', 'partition')", (schema_id,)
        )
        pins = Pins(
            any(scope == "schema" for scope, _ in wide),
            frozenset(hash for scope, hash in wide if scope == "partition"),
        )
        schema = session.cache["schema", schema_id] = Schema(schema_id, record, pins)
    return schema


def reload(session: Session, schema: Schema) -> Schema:
    """The same schema in another transaction."""
    if (current := get(session, schema.id)) is None:
        raise NotFound(f"{schema.label} has just been dropped.", "lastdb schema list", code="unknown_schema")
    return current


def _select(session: Session, where: str, *params: str) -> list[Schema]:
    if (found := session.cache.get((where, params))) is None:
        ids = session.all(f"SELECT id FROM schemas WHERE {where} ORDER BY label", params)
        found = [schema for (id,) in ids if (schema := get(session, id))]
        if found or not params:
            session.cache[where, params] = found
    return found


def everything(session: Session) -> list[Schema]:
    return _select(session, "true")


def expiring(session: Session) -> list[Schema]:
    """The schemas that the sweep looks at."""
    return _select(session, "own_lifetimes OR id IN (SELECT schema FROM policies)")


def with_unfinished_work(session: Session) -> list[Schema]:
    """The schemas that are being re-indexed, or erased by request."""
    if (found := session.cache.get(("unfinished",))) is None:
        found = session.cache["unfinished",] = [s for s in everything(session) if s.erasing or not s.ready]
    return found


def with_retention(session: Session) -> list[Schema]:
    """The schemas that have a policy, a proposal, a pause or a pin."""
    chosen = "id IN (SELECT schema FROM policies) OR EXISTS (SELECT 1 FROM pins WHERE schema = id)"
    return [schema for schema in _select(session, f"proposal_open OR paused OR {chosen}") if not schema.info.system]


def declared_as(session: Session, owner: str | None, descriptive_name: str) -> Schema | None:
    found = _select(session, "owner = ? AND descriptive_name = ?", owner or "", descriptive_name)
    return found[0] if found else None


def find(session: Session, name: str) -> Schema | None:
    """A label or an identity hash wins over another schema's bare or descriptive name."""
    named = "id IN (SELECT schema FROM schema_names WHERE name = ? AND exact = {})"
    found = _select(session, named.format(1), name) or _select(session, named.format(0), name)
    if len(found) > 1:
        raise Conflict(
            f"{quoted(name)} could mean {' or '.join(schema.label for schema in found[:10])}.",
            "Use one of those names.",
            code="ambiguous_schema",
        )
    return found[0] if found else None


def resolve(session: Session, name: str) -> Schema:
    if schema := session.cache.get(("name", name)) or find(session, name):
        session.cache["name", name] = schema
        return schema
    labels = [label for (label,) in session.all("SELECT label FROM schemas")]
    bare_names = {label.rpartition("/")[2]: label for label in labels}
    close = close_names(name, labels) or [bare_names[bare] for bare in close_names(name, bare_names)]
    raise NotFound(
        f"There is no schema named {quoted(name)}.",
        f"Did you mean {' or '.join(close)}?"
        if close
        else command("schema", "create", name[:80], "--hash-field", "FIELD", "--time-field", "FIELD"),
        code="unknown_schema",
    )


def label_taken(session: Session, label: str) -> bool:
    return bool(_select(session, "label = ?", label))


def create(session: Session, info: SchemaRecord, bare_name: str) -> Schema:
    if session.one("SELECT count(*) FROM schemas") > limits.SCHEMAS:  # one of them is the node's own
        raise TooLarge(f"A home holds at most {limits.SCHEMAS} schemas.", "lastdb schema drop NAME")
    schema_id = session.one(
        "INSERT INTO schemas (label, owner, descriptive_name, info, expiry_spec) VALUES (?, ?, ?, ?, ?) RETURNING id",
        (
            info.label,
            info.owner_app_id or "",
            info.descriptive_name,
            to_json(info),
            to_json(ExpirySpec(natural_age(info.schema_type))),
        ),
    )
    _add_names(session, schema_id, [info.label, info.identity_hash], exact=True)
    if not info.system:
        _add_names(session, schema_id, [bare_name, info.descriptive_name], exact=False)
    session.refresh()
    return resolve(session, info.label)


def add_identity(session: Session, schema: Schema, identity_hash: str) -> None:
    _add_names(session, schema.id, [identity_hash], exact=True)


def _add_names(session: Session, schema_id: int, names: list[str], *, exact: bool) -> None:
    session.run_many(
        "INSERT OR IGNORE INTO schema_names VALUES (?, ?, ?)", [(name, schema_id, exact) for name in names]
    )


def update(session: Session, /, schema: Schema, **columns: object) -> Schema:
    """Set columns of `schemas`. A value that is not a flag is stored as JSON."""
    assignments = ", ".join(f"{column} = ?" for column in columns)
    values = [value if isinstance(value, bool) else to_json(value) for value in columns.values()]
    session.run(f"UPDATE schemas SET {assignments} WHERE id = ?", (*values, schema.id))
    session.refresh()
    return reload(session, schema)


def propose(session: Session, schema: Schema, proposal: Settings) -> None:
    """Declaring the same proposal again does not reopen one that was accepted."""
    known = session.one("SELECT proposal FROM schemas WHERE id = ?", (schema.id,))
    if known is None or from_stored(known) != proposal:
        update(session, schema, proposal=proposal.stored(), proposal_open=True)


def save_policy(session: Session, schema: Schema, policy: Settings | None, now_us: int) -> None:
    session.run("DELETE FROM policies WHERE schema = ?", (schema.id,))
    if policy is not None:
        session.run("INSERT INTO policies VALUES (?, ?, ?)", (schema.id, to_json(policy.stored()), now_us))
    session.refresh()


def remove(session: Session, schema: Schema) -> None:
    """For a schema that has no rows left."""
    audit.keep_totals_of_dropped(session, schema.id)
    session.events.append(Event(schema.id))
    for table in ("schema_names", "policies", "pins", "shapes", "classes", "totals", "sweep_counters"):
        session.run(f"DELETE FROM {table} WHERE schema = ?", (schema.id,))
    session.save_setting(f"recount:{schema.id}", None)
    session.run("DELETE FROM schemas WHERE id = ?", (schema.id,))
    session.refresh()
