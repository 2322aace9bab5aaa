"""The backups that config.toml asks for: when one is due, how they stand, and taking them."""

import threading
from contextlib import suppress

from msgspec import Struct, structs

from node.backup import create
from node.config import BackupSettings
from node.destinations import open_destination
from node.errors import NodeError, Stopping
from node.retention import cadence
from node.runtime import Node, View
from node.store import Reading, Writing
from node.system import environment
from node.values.schedule import next_run_us
from node.values.units import MINUTE_US, SECOND_US, format_duration
from node.wire.disk import ScheduledBackup

_SETTING = "scheduled_backup"
_LONGEST_BACK_OFF_US = 60 * MINUTE_US
_OVERDUE_LOGGED_SECS = 600


class _Record(Struct):
    """What the store keeps of the backups to one destination."""

    destination: str
    finished_us: int | None = None
    failures: int = 0  # since the last success
    last_error: str | None = None
    restored: bool = False


def _record(tx: Reading, settings: BackupSettings) -> _Record:
    stored = tx.setting(_SETTING, _Record)
    if stored and stored.destination == settings.destination:
        return stored
    return _Record(settings.destination, restored=bool(stored and stored.restored))


def note_success(node: Node, address: str) -> None:
    """A backup that someone asked for counts too, if it went to the same place."""
    if node.config.backup and node.config.backup.destination == address:
        record = _Record(address, node.guard.now_us())
        node.store.write(lambda tx: tx.save_setting(_SETTING, record))


def note_restore(tx: Writing) -> None:
    """A restored home takes none until it is resumed: a copy made only to look into would push out newer backups."""
    tx.save_setting(_SETTING, _Record("", restored=True))


def standing(view: View, tx: Reading) -> ScheduledBackup | None:
    if (settings := view.config.backup) is None:
        return None
    record, now_us = _record(tx, settings), view.guard.now_us()
    if record.finished_us is None:
        due_us = now_us
        with suppress(OSError):  # the first has been due since it was asked for
            due_us = min(due_us, view.home.config.stat().st_mtime_ns // 1000)
    elif record.finished_us > now_us:  # the clock has gone back
        due_us = now_us
    else:
        # Counting from the end of the last one leaves the sweep some time, however long a backup takes.
        due_us = next_run_us(settings.schedule, record.finished_us)
    # One that is under way is late only when it is time for the one after it.
    late_from_us = next_run_us(settings.schedule, due_us) if view.state.backup_running else due_us
    # The backup of a new, empty home would be the newest there, and so the one that a restore chooses.
    is_new = record.finished_us is None and all(schema.info.system for schema in tx.all_schemas())
    held = is_new or (record.restored and cadence.node_paused(tx))
    return ScheduledBackup(
        destination=settings.destination,
        schedule=settings.schedule,
        encrypted=settings.recipient is not None,
        next_run_secs=None if held else max(-((now_us - due_us) // SECOND_US), 0),
        overdue_secs=0 if held else max((now_us - late_from_us) // SECOND_US, 0),
        failures=record.failures,
        last_error=record.last_error,
    )


class Scheduler:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._thread: threading.Thread | None = None
        # It is not stored, so that a restart with better settings tries at once.
        self._retry_at_us = 0
        self._overdue_logged = False

    def start_if_due(self) -> None:
        """The backup has a thread of its own, so that the self-check's other work goes on."""
        node = self._node
        if (settings := node.config.backup) is None:
            return
        running = self._thread is not None and self._thread.is_alive()
        with node.store.reading() as tx:
            status = standing(node, tx)
        assert status
        overdue = status.overdue_secs > _OVERDUE_LOGGED_SECS
        if overdue and not self._overdue_logged:
            late = format_duration(status.overdue_secs, parts=2)
            node.log.warning("the backup to %r is overdue by %s", settings.destination, late)
        self._overdue_logged = overdue
        if status.next_run_secs == 0 and not running and node.guard.clock.elapsed_us() >= self._retry_at_us:
            self._thread = threading.Thread(target=self._take, args=(settings,), name="backup", daemon=True)
            self._thread.start()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _take(self, settings: BackupSettings) -> None:
        try:
            destination = open_destination(settings.destination, environment.s3_variables())
            create.create(self._node, destination, settings.keep, settings.recipient)
            note_success(self._node, settings.destination)
        except Stopping:
            pass
        except Exception as error:
            # After a compaction or another backup, the next self-check looks again.
            if getattr(error, "code", None) != "busy":
                self._note_failure(settings, error)

    def _note_failure(self, settings: BackupSettings, error: Exception) -> None:
        node = self._node
        expected = isinstance(error, NodeError | OSError)
        node.log.error("the backup to %r failed: %s", settings.destination, error, exc_info=not expected)
        self._retry_at_us = node.guard.clock.elapsed_us() + MINUTE_US

        def work(tx: Writing) -> int:
            record = _record(tx, settings)
            cause = str(error).encode(errors="replace").decode()
            tx.save_setting(_SETTING, structs.replace(record, failures=record.failures + 1, last_error=cause))
            return record.failures

        with suppress(NodeError):
            back_off_us = min(MINUTE_US << min(node.store.write(work), 20), _LONGEST_BACK_OFF_US)
            self._retry_at_us = node.guard.clock.elapsed_us() + back_off_us
