"""Schemas."""

from typing import Any, Literal

from msgspec import Struct

from node.wire.base import Reply, Strict
from node.wire.policy import Settings

Layout = Literal["Single", "Hash", "Range", "HashRange"]
FieldType = Literal["string", "number", "bool", "json"]

HEALTH_SCHEMA = "lastdb/Health"
# Added to each row by export, and honoured by import.
EXPORT_FIELDS = ("_key", "_written_at", "_expires_at", "_ttl")

_APP_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("number", "integer", "float"), "number"),
    **dict.fromkeys(("bool", "boolean"), "bool"),
    "string": "string",
}


class KeyFields(Struct):
    hash_field: str | None = None
    range_field: str | None = None

    @property
    def layout(self) -> Layout:
        if self.hash_field is None:
            return "Single" if self.range_field is None else "Range"
        return "Hash" if self.range_field is None else "HashRange"


def identity_hash(owner: str | None, name: str, fields: list[str], key: KeyFields) -> str:
    """The name by which LastDB's apps know a schema. It depends on the fields and the key, and not on retention."""
    import hashlib

    text = f"app:{owner}:" if owner else ""
    text += f"{name}:{','.join(sorted(set(fields)))}"
    if key.layout != "Single":
        text += f":key:{key.hash_field or ''}:{key.range_field or ''}"
    return hashlib.sha256(text.encode()).hexdigest()


class Definition(Struct):
    """A schema as an app declares it. Unknown keys are ignored."""

    name: str
    descriptive_name: str | None = None
    schema_type: Layout | None = None
    key: KeyFields | None = None
    fields: list[str] = []
    field_types: dict[str, Any] = {}
    time_series: bool = False
    any_fields: bool = False


class SchemaInfo(Struct, kw_only=True):
    """`label` is what people call the schema."""

    name: str  # only for LastDB's apps, which expect the identity hash here
    identity_hash: str
    label: str
    descriptive_name: str
    owner_app_id: str | None
    schema_type: Layout
    key: KeyFields
    fields: list[str]
    field_types: dict[str, FieldType]
    time_series: bool
    any_fields: bool
    created_at: str = ""
    system: bool = False
    state: str = "Available"  # only for LastDB's apps
    rows: int = 0
    bytes: int = 0

    @property
    def time_field(self) -> str | None:
        return self.key.range_field if self.time_series else None


def describe(owner: str | None, definition: Definition, created_at: str) -> SchemaInfo:
    name, key = definition.descriptive_name or definition.name, definition.key or KeyFields()
    fields = dict.fromkeys(definition.fields)
    identity = identity_hash(owner, name, list(fields), key)
    return SchemaInfo(
        name=identity,
        identity_hash=identity,
        label=f"{owner}/{definition.name}" if owner else definition.name,
        descriptive_name=name,
        owner_app_id=owner,
        schema_type=key.layout,
        key=key,
        fields=list(fields),
        field_types={
            field: _APP_TYPES.get(kind.lower(), "json") if isinstance(kind, str) else "json"
            for field, kind in definition.field_types.items()
            if field in fields
        },
        time_series=definition.time_series,
        any_fields=definition.any_fields or not fields,
        created_at=created_at,
    )


class Declare(Strict):
    schema: Definition
    app_id: str | None = None
    retention: Settings | None = None


class Declared(Reply):
    app_id: str | None
    schema: str
    canonical: str  # only for LastDB's apps
    identity_hash: str
    resolution: Literal["register", "reuse", "expand"]
    bind_eligible: bool = True  # only for LastDB's apps


class ListSchemas(Strict):
    system: bool = False


class Schemas(Reply):
    count: int
    schemas: list[SchemaInfo]


class SchemaRef(Strict):
    schema: str


class SchemaReply(Reply):
    schema: SchemaInfo


class AddField(SchemaRef):
    field: str
    type: FieldType | None = None


class Empty(SchemaRef):
    """Truncate or drop."""

    confirm_expire_existing: bool = False
    ask: bool = False


class Emptied(Reply):
    schema: str
    rows_erased: int
