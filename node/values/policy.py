"""A retention policy and its settings.

To add a setting, declare it in `Settings` and write the code that obeys it. Its HTTP field, its option, its key in a
policy file, its line in `schema-retention get` and its stored form all follow from the declaration.
"""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_args

import msgspec
from msgspec import Meta

from node.values import limits, units
from node.values.addresses import absolute_address
from node.values.units import counted, duration_in_words, format_duration, format_size

Seconds = Annotated[int, Meta(ge=1, le=units.MAX_DURATION_SECS)]
Positive = Annotated[int, Meta(ge=1, le=10**18)]
BatchSize = Annotated[int, Meta(ge=1, le=limits.ERASE_BATCH_KEYS)]
AgeFrom = Annotated[str, Meta(pattern=r"(?s)\A(key|written|field:.+)\Z")]

AGE_SOURCES = {"key": "the time in its key", "written": "its last write"}


class Notation(NamedTuple):
    """How people write a value, or each value of a table. `rule` ends the sentence "It must be"."""

    rule: str
    option_type: type = str
    parse: Callable[[Any], Any] = lambda written: written
    format: Callable[[Any], Any] = lambda value: value


TEXT = Notation("text")
NUMBER = Notation("a whole number above zero", int)
DURATION = Notation("a duration", str, lambda written: units.parse_duration(str(written)), format_duration)
SIZE = Notation("a size", str, lambda written: units.parse_size(str(written)), units.format_exact_size)
ADDRESS = Notation("a folder or s3://bucket/prefix", str, lambda written: absolute_address(str(written)))


class Setting(NamedTuple):
    """A setting whose default is a list or a dict has a repeatable option; a dict's entries are written KEY=VALUE."""

    key: str  # its name in a policy file and in the client; with hyphens, its option
    metavar: str
    help: str
    stored_as: str  # homes hold this name, so it must never change
    notation: Notation
    label: str  # the start of its line in `get`
    words: Callable[..., str] = str  # the rest of that line; a dict has a line for each (key, value)
    brief: Callable[[Any], str] | None = None  # for tables, if the setting ends rows

    @property
    def option(self) -> str:
        return "--" + self.key.replace("_", "-")


# fmt: off
class Settings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The settings of a policy. As a change, one that is null or empty keeps its stored value."""

    ttl_seconds: Annotated[Seconds | None, Setting(
        "ttl", "DURATION", "The lifetime: 90s, 15m, 12h, 30d, 2w, 1y.", "ttl_seconds", DURATION,
        "lifetime", lambda secs: f"{duration_in_words(secs)} (ttl_seconds={secs})", format_duration)] = None
    hash_ttl_seconds: Annotated[dict[str, Seconds], Setting(
        "hash_ttl", "P=DURATION", "One partition's lifetime; repeatable.", "hash_ttl_seconds", DURATION,
        "lifetime", lambda hash, secs: f"{duration_in_words(secs)} in partition {hash}", lambda _: "per hash")] = {}
    age_from: Annotated[AgeFrom | None, Setting(
        "age_from", "key|written|field:F", "Where a row's age counts from.", "age_from",
        Notation("key, written or field:F"),
        "age from", lambda source: f"{source}: {AGE_SOURCES.get(source, 'the time in that field')}")] = None
    keep_last: Annotated[Positive | None, Setting(
        "keep_last", "N", "Keep the newest N rows of each partition.", "keep_last", NUMBER,
        "keep last", lambda rows: counted(rows, "row"), "last {}".format)] = None
    max_bytes: Annotated[Positive | None, Setting(
        "max_bytes", "SIZE", "Erase the oldest rows until the rest fit.", "max_bytes", SIZE,
        "max bytes", format_size, format_size)] = None
    expires_field: Annotated[str | None, Setting(
        "expires_field", "F", "A row expires at the time in field F.", "expires_field", TEXT,
        "expires", "at the time in the field {}".format, lambda _: "by field")] = None
    grace_seconds: Annotated[Seconds | None, Setting(
        "grace", "DURATION", "Erase this long after expiry.", "grace_seconds", DURATION,
        "grace", duration_in_words)] = None
    roll_up_seconds: Annotated[Seconds | None, Setting(
        "roll_up", "DURATION", "Summarise what the sweep takes, by periods this long.", "roll_up_seconds", DURATION,
        "roll up", lambda secs: f"by periods of {duration_in_words(secs)}", lambda _: "rolled up")] = None
    into: Annotated[str | None, Setting(
        "into", "SCHEMA", "The schema that gets those summaries.", "into", TEXT, "into")] = None
    archive: Annotated[str | None, Setting(
        "archive", "DEST", "Erase rows only once they are in this folder or s3://bucket/prefix.", "archive", ADDRESS,
        "archive", brief=lambda _: "archived")] = None
    hash_partitions: Annotated[list[str] | None, Setting(
        "hash", "P", "Cover only these partitions; repeatable.", "hash_partitions", Notation("a list of names"),
        "covers", lambda hashes: f"only {', '.join(hashes)}")] = []
    schedule: Annotated[str | None, Setting(
        "schedule", "WHEN", 'When to sweep: 10m, @daily or "0 3 * * *" (UTC).', "schedule", TEXT, "schedule")] = None
    delete_rate: Annotated[Positive | None, Setting(
        "delete_rate", "N", "Erase at most N rows a second.", "delete_rate", NUMBER,
        "delete rate", "{} rows a second".format)] = None
    batch_size: Annotated[BatchSize | None, Setting(
        "batch_size", "1..64", "Keys in a batch.", "batch_size", Notation("from 1 to 64", int),
        "batch size", lambda keys: counted(keys, "key"))] = None
    # fmt: on

    @property
    def uses_age(self) -> bool:
        return bool(self.ttl_seconds or self.hash_ttl_seconds or self.keep_last or self.max_bytes)

    @property
    def has_effect(self) -> bool:
        """An archive alone is for rows that have lifetimes of their own."""
        return self.uses_age or self.expires_field is not None or self.archive is not None

    @property
    def age_field(self) -> str | None:
        kind, _, name = (self.age_from or "").partition(":")
        return name if kind == "field" else None

    def given(self) -> dict[str, Any]:
        """The settings that have a value."""
        return {name: value for name in SETTINGS if (value := getattr(self, name)) not in (None, [], {})}

    def stored(self) -> dict[str, Any]:
        return {setting.stored_as: getattr(self, name) for name, setting in SETTINGS.items()}


SETTINGS: dict[str, Setting] = {name: get_args(hint)[1] for name, hint in Settings.__annotations__.items()}
FIELD_OF_KEY = {setting.key: name for name, setting in SETTINGS.items()}


def from_stored(stored: bytes | str) -> Settings:
    """An unknown name is an error, since ignoring a setting could widen what is erased."""
    fields = {SETTINGS[field.name].stored_as: field.encode_name for field in msgspec.structs.fields(Settings)}
    values = msgspec.json.decode(stored, type=dict)
    return msgspec.convert({fields.get(name, name): value for name, value in values.items()}, Settings)
