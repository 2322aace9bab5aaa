"""The format version of a store, and the steps from one version to the next."""

from pathlib import Path

import apsw

from node.errors import Conflict

APPLICATION_ID = 0x4C_61_73_74  # "Last"
PAGE_BYTES = 8192

# Step N takes a store from format N - 1 to format N. A released step never changes.
STEPS = [Path(__file__).parent.with_name(f"format_{number}.sql") for number in (1, 2)]


def current_format() -> int:
    return len(STEPS)


def read_format(db: apsw.Connection) -> int:
    """0 for an empty file. Refuses a file that this version must not touch."""
    application, version, objects = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
    ).get
    if application != APPLICATION_ID and (application or version or objects):
        raise Conflict(
            f"{db.filename} is a SQLite file of another program. It was left as it is.",
            "Choose another home with --data-dir, or move that file away.",
            code="foreign_store",
        )
    if version > current_format():
        raise Conflict(
            f"{db.filename} has format {version}, and this lastdb reads up to format {current_format()}. "
            "It was left as it is.",
            "Upgrade lastdb.",
            code="newer_format",
        )
    return int(version)


def migrate(db: apsw.Connection) -> None:
    """Each step is one transaction, so a crash leaves a whole format."""
    version = read_format(db)
    if db.pragma("journal_mode") != "wal":
        # Only the header changes before WAL mode. A journal left by a crash would shut out read-only connections.
        db.pragma("journal_mode", "off")
    if version == 0:
        # These are ignored once the store is in WAL mode.
        db.pragma("page_size", PAGE_BYTES)
        db.pragma("auto_vacuum", "incremental")
    db.pragma("journal_mode", "wal")
    for number, step in enumerate(STEPS[version:], start=version + 1):
        with db:
            db.execute(step.read_text()).fetchall()
            db.pragma("application_id", APPLICATION_ID)
            db.pragma("user_version", number)
