"""Policies as people write them: on the command line, and in a policy file."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import typer

from node.config import check_keys, from_table
from node.errors import Invalid, quoted
from node.values.policy import FIELD_OF_KEY, SETTINGS, Setting, Settings
from node.wire.base import Strict


class _PolicyFile(Strict):
    policies: dict[str, dict[str, Any]] = {}


def with_setting_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command, after its first parameter, an option for each setting. They arrive in its `**settings`."""
    first, *others, _ = inspect.signature(command).parameters.values()
    options = []
    for name, setting in SETTINGS.items():
        kind = setting.notation.option_type if getattr(Settings(), name) is None else list[str]
        option = typer.Option(setting.option, metavar=setting.metavar, help=setting.help)
        options.append(first.replace(name=setting.key, default=None, annotation=Annotated[kind, option]))
    command.__signature__ = inspect.Signature([first, *options, *others])  # type: ignore[attr-defined]
    return command


def from_options(options: dict[str, Any]) -> Settings:
    table = {key: value for key, value in options.items() if value not in (None, [])}
    for name, setting in SETTINGS.items():
        if setting.key in table and getattr(Settings(), name) == {}:
            table[setting.key] = dict(_entry(setting, text) for text in table[setting.key])
    return _from_table(table)


def _entry(setting: Setting, text: str) -> list[str]:
    if "=" not in text:
        raise Invalid(f"{setting.option} {quoted(text)} has no `=`.", f"Write it as {setting.metavar}.")
    return text.rsplit("=", 1)


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    return {key: convert(each) for key, each in value.items()} if isinstance(value, dict) else convert(value)


def _from_table(table: dict[str, Any]) -> Settings:
    if table.get("hash") == []:
        raise Invalid("`hash` is an empty list.", "Name some partitions, or leave it out to cover them all.")
    values = {}
    for key, written in table.items():
        setting = SETTINGS[name := FIELD_OF_KEY[key]]
        try:
            values[name] = msgspec.convert(_each(setting.notation.parse, written), Settings.__annotations__[name])
        except msgspec.ValidationError:
            rule = "a table in which each value is " * (getattr(Settings(), name) == {}) + setting.notation.rule
            raise Invalid(f"{setting.option} must be {rule}, not {quoted(written)}.", "Correct it.") from None
    return Settings(**values)


def to_table(policy: Settings) -> dict[str, Any]:
    """The settings that have a value, as a policy file has them."""
    return {SETTINGS[name].key: _each(SETTINGS[name].notation.format, value) for name, value in policy.given().items()}


def from_document(document: dict[str, Any], name: str) -> dict[str, Settings]:
    policies = {}
    for schema, table in from_table(document, _PolicyFile, name).policies.items():
        where = f"{name}: the policy of {quoted(schema)}"
        check_keys(table, list(FIELD_OF_KEY), where)
        try:
            policies[schema] = _from_table(table)
        except Invalid as error:
            raise Invalid(f"{where}: {error.message}", error.hint) from None
    return policies
