"""Policies as people write them: on the command line, and in a policy file."""

from collections.abc import Mapping
from typing import Any

import msgspec

from node.config import from_table
from node.errors import Invalid, quoted
from node.values.units import format_duration, format_exact_size, parse_duration, parse_size
from node.wire.base import Strict
from node.wire.policy import OPTION_NAMES, Settings


class Written(Strict):
    """The settings under their option names, with units. A bare number is let in, to be told that it needs one."""

    ttl: str | int | None = None
    hash: list[str] | None = None
    age_from: str | None = None
    keep_last: int | None = None
    max_bytes: str | int | None = None
    expires_field: str | None = None
    grace: str | int | None = None
    hash_ttl: Mapping[str, str | int] = {}
    schedule: str | None = None
    delete_rate: int | None = None
    batch_size: int | None = None


class _PolicyFile(Strict):
    policies: dict[str, Any] = {}


_RULES = {
    "age_from": "must be key, written or field:F",
    "batch_size": "must be from 1 to 64",
}


def to_settings(written: Written) -> Settings:
    if written.hash == []:
        raise Invalid("`hash` is an empty list.", "Name some partitions, or leave it out to cover them all.")
    values = {name: getattr(written, option.replace("-", "_")) for name, option in OPTION_NAMES.items()}
    for name in ("ttl_seconds", "grace_seconds"):
        values[name] = None if values[name] is None else parse_duration(str(values[name]))
    values["max_bytes"] = None if written.max_bytes is None else parse_size(str(written.max_bytes))
    values["hash_ttl_seconds"] = {hash: parse_duration(str(ttl)) for hash, ttl in written.hash_ttl.items()}
    for name, value in values.items():
        try:
            msgspec.convert({name: value}, Settings)
        except msgspec.ValidationError:
            rule = _RULES.get(name, "must be a whole number above zero")
            raise Invalid(f"--{OPTION_NAMES[name]} {rule}, not {quoted(value)}.", "Correct it.") from None
    return Settings(**values)


def to_table(policy: Settings) -> dict[str, Any]:
    """The settings that are set, as `Written` has them."""
    values = {name: value for name in OPTION_NAMES if (value := getattr(policy, name))}
    for name in values.keys() & {"ttl_seconds", "grace_seconds"}:
        values[name] = format_duration(values[name])
    if policy.max_bytes:
        values["max_bytes"] = format_exact_size(policy.max_bytes)
    if policy.hash_ttl_seconds:
        values["hash_ttl_seconds"] = {hash: format_duration(ttl) for hash, ttl in policy.hash_ttl_seconds.items()}
    return {OPTION_NAMES[name].replace("-", "_"): value for name, value in values.items()}


def from_document(document: dict[str, Any], name: str) -> dict[str, Settings]:
    policies = {}
    for schema, table in from_table(document, _PolicyFile, name).policies.items():
        where = f"{name}: the policy of {quoted(schema)}"
        written = from_table(table, Written, where)
        try:
            policies[schema] = to_settings(written)
        except Invalid as error:
            raise Invalid(f"{where}: {error.message}", error.hint) from None
    return policies
