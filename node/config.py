"""The node's defaults, from config.toml."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from node.errors import Invalid, close_names, quoted
from node.values import limits
from node.values.addresses import absolute_address, check_address
from node.values.policy import BatchSize
from node.values.schedule import check_schedule
from node.values.units import DAY_US, SECOND_US, parse_duration
from node.wire.base import Positive, Strict

S = TypeVar("S", bound=Strict)


class BackupSettings(Strict):
    destination: str
    schedule: str = "@daily"
    keep: Positive | None = None
    recipient: str | None = None

    def normalise(self) -> None:
        """Refuses a bad value."""
        if self.destination.startswith(("/", "~", "s3://")):
            self.destination = absolute_address(self.destination)
        check_address(self.destination)
        check_schedule(self.schedule)
        if self.recipient is not None:
            from node.system.encryption import public_key

            self.recipient = public_key(self.recipient)


class Config(Strict):
    schedule: str | None = None
    delete_rate: Positive | None = None
    batch_size: BatchSize = limits.ERASE_BATCH_KEYS
    metrics_listen: str | None = None
    write_listen: str | None = None
    audit_lifetime: str = f"{limits.AUDIT_DAYS}d"
    backup: BackupSettings | None = None

    def audit_lifetime_us(self) -> int:
        # With a floor, a slip such as "6m" for six months cannot erase the audit.
        if (lifetime_us := parse_duration(self.audit_lifetime) * SECOND_US) < limits.AUDIT_DAYS * DAY_US:
            raise Invalid(
                f"audit_lifetime is {quoted(self.audit_lifetime)}, and the least is {limits.AUDIT_DAYS} days.",
                'audit_lifetime = "2y"',
            )
        return lifetime_us

    def addresses(self) -> dict[str, tuple[str, int]]:
        """The host and port to listen on, for each setting that asks for one."""
        settings = (("metrics_listen", self.metrics_listen, 9464), ("write_listen", self.write_listen, 8086))
        return {name: _address(name, text, usual) for name, text, usual in settings if text is not None}


def _address(setting: str, text: str, usual_port: int) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.+?)\]?:([0-9]{1,5})", text)
    if not match or not 0 < int(match[2]) < 65536:
        raise Invalid(f"{setting} is {quoted(text)}, which is not HOST:PORT.", f'{setting} = "127.0.0.1:{usual_port}"')
    return match[1], int(match[2])


def check_keys(table: dict[str, Any], known: Sequence[str], where: str) -> None:
    for key in table:
        if key not in known:
            close = close_names(key, known)
            raise Invalid(
                f"{where} has the unknown key {quoted(key)}.",
                f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(known)}.",
            )


def from_table(table: dict[str, Any], kind: type[S], where: str) -> S:
    check_keys(table, kind.__struct_fields__, where)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise Invalid(f"{where}: {error}.", "Correct that value.") from None


def load(path: Path) -> Config:
    if not path.exists():
        return Config()
    from node.values.text import read_toml

    table = read_toml(path)
    if isinstance(table.get("backup"), dict):
        check_keys(table["backup"], BackupSettings.__struct_fields__, f"[backup] in {path}")
    config = from_table(table, Config, str(path))
    try:
        config.addresses()
        config.audit_lifetime_us()
        if config.schedule is not None:
            check_schedule(config.schedule)
        if config.backup:
            config.backup.normalise()
    except Invalid as error:
        raise Invalid(f"{path}: {error.message}", error.hint) from None
    return config
