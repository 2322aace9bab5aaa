"""Declaring and listing schemas."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from msgspec import convert, structs, to_builtins

from node.errors import Conflict, Invalid, TooLarge, command, quoted
from node.retention import policy
from node.runtime import Node, View
from node.store import (
    Reading,
    Schema,
    SchemaRecord,
    Writing,
)
from node.values import limits
from node.values.times import format_second
from node.wire import schemas as wire
from node.wire.schemas import EXPORT_FIELDS, HEALTH_SCHEMA, SchemaInfo


def users_schema(tx: Reading, name: str) -> Schema:
    """For a change that the node's own series does not take."""
    schema = tx.schema(name)
    if schema.info.system:
        raise Conflict(
            f"{schema.label} is written by the node alone.",
            command("schema-retention", "set", "--schema", schema.label, "--ttl", "7d"),
            code="system_schema",
        )
    return schema


def declare(node: Node, request: wire.Declare) -> wire.Declared:
    described = wire.describe(request.app_id or None, request.schema, format_second(node.guard.now_us()))
    _check_definition(described, request.schema)
    wanted = SchemaRecord.like(described)

    def work(tx: Writing) -> wire.Declared:
        resolution: Any = "register"
        if schema := tx.declared_as(wanted.owner_app_id, wanted.descriptive_name):
            _require_same_key(schema, wanted)
            before = schema.info.identity_hash
            schema = _expand(tx, schema, wanted.fields, wanted.field_types)
            tx.add_identity(schema, wanted.identity_hash)
            resolution = "reuse" if schema.info.identity_hash == before else "expand"
        else:
            schema = tx.create_schema(_with_free_label(tx, wanted), request.schema.name)
        if request.retention:
            if request.retention.archive is not None:
                raise Invalid("A proposal cannot name an archive: only the owner says where rows go.", "Leave it out.")
            policy.check(tx, schema, policy.merged(schema, None, request.retention))
            tx.propose(schema, request.retention)
        identity = schema.info.identity_hash
        return wire.Declared(wanted.owner_app_id, schema.label, identity, identity, resolution)

    return node.store.write(work)


def _check_definition(info: SchemaInfo, definition: wire.Definition) -> None:
    for text in (definition.name, info.descriptive_name, *([info.owner_app_id] if info.owner_app_id else [])):
        _check_name(text, "schema")
    if info.label.startswith(HEALTH_SCHEMA.partition("/")[0] + "/"):
        raise Invalid(f"{quoted(info.label)} is among the names that the node keeps for itself.", "Choose another.")
    key = info.key
    key_fields = [field for field in (key.hash_field, key.range_field) if field is not None]
    if len(set(key_fields)) < len(key_fields):
        raise Invalid("The hash field and the range field are the same.", "Give each its own field.")
    declared = definition.schema_type or key.layout
    if any(part in declared and part not in key.layout for part in ("Hash", "Range")):
        raise Invalid(f"A {declared} schema needs key fields that this one lacks.", "Name them under `key`.")
    if definition.time_series and key.range_field is None:
        raise Invalid("A time series needs a range field.", "Name it under `key`.")
    _check_fields(list(dict.fromkeys([*info.fields, *key_fields])))


def _check_name(name: str, kind: str) -> None:
    if len(name) > limits.NAME_CHARS:
        raise TooLarge(f"A {kind}'s name has at most {limits.NAME_CHARS} characters.", "Shorten it.")
    if not name.strip() or any(unicodedata.category(character) == "Cc" for character in name):
        raise Invalid(f"{name!r} is not a {kind} name: it is blank or has a control character.", "Choose another.")


def _check_fields(fields: list[str]) -> None:
    if len(fields) > limits.SCHEMA_FIELDS:
        raise TooLarge(f"A schema declares at most {limits.SCHEMA_FIELDS} fields.", "Group them in a json field.")
    for field in fields:
        _check_name(field, "field")
        if field in EXPORT_FIELDS:
            raise Invalid(f"The field name {field} is kept for export and import.", "Choose another.")


def _with_free_label(tx: Reading, info: SchemaRecord) -> SchemaRecord:
    """Two schemas of one app may share a name and differ in their descriptive names."""
    prefix = f"{info.owner_app_id}/" if info.owner_app_id else ""
    for label in (info.label, prefix + info.descriptive_name):
        if not tx.label_taken(label):
            return structs.replace(info, label=label)
    raise Conflict(f"Another schema is named {quoted(info.label)}.", "Choose another name.", code="name_taken")


def _require_same_key(schema: Schema, wanted: SchemaRecord) -> None:
    info = schema.info
    if info.key != wanted.key or (wanted.time_series and not info.time_series):
        raise Conflict(
            f"{schema.label} already exists with another key, and a key cannot change.",
            f"Choose another name, or see {command('schema', 'show', schema.label)}",
            code="key_conflict",
        )


def _expand(tx: Writing, schema: Schema, fields: list[str], types: Mapping[str, str]) -> Schema:
    old = schema.info
    fields = list(dict.fromkeys([*old.fields, *fields]))
    _check_fields(fields)
    identity = wire.identity_hash(
        old.owner_app_id, old.descriptive_name, fields, wire.KeyFields(*structs.astuple(old.key))
    )
    new = structs.replace(old, identity_hash=identity, fields=fields, field_types={**old.field_types, **types})
    if new == old:
        return schema
    tx.add_identity(schema, identity)
    return tx.update_schema(schema, info=new)


def add_field(node: Node, request: wire.AddField) -> wire.SchemaReply:
    def work(tx: Writing) -> wire.SchemaReply:
        types = {request.field: request.type} if request.type else {}
        return _shown(tx, _expand(tx, users_schema(tx, request.schema), [request.field], types))

    return node.store.write(work)


def _info(schema: Schema, rows: int, size: int) -> SchemaInfo:
    stored = {"name": schema.info.identity_hash, "rows": rows, "bytes": size}
    return convert(to_builtins(schema.info) | stored, SchemaInfo)


def _shown(tx: Reading, schema: Schema) -> wire.SchemaReply:
    return wire.SchemaReply(_info(schema, tx.stored_rows(schema), tx.bytes_by_schema().get(schema.id, 0)))


def show(view: View, request: wire.SchemaRef) -> wire.SchemaReply:
    with view.store.reading() as tx:
        return _shown(tx, tx.schema(request.schema))


def list_all(view: View, request: wire.ListSchemas) -> wire.Schemas:
    with view.store.reading() as tx:
        rows, sizes = tx.rows_by_schema(), tx.bytes_by_schema()
        schemas = [
            _info(schema, rows.get(schema.id, 0), sizes.get(schema.id, 0))
            for schema in tx.all_schemas()
            if request.system or not schema.info.system
        ]
    return wire.Schemas(len(schemas), schemas)
