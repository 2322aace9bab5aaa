"""The node's log file, which rotates so that it stays bounded."""

import io
import logging
import logging.handlers
from pathlib import Path

from node.system.disk import private_opener

FILE_BYTES = 1024 * 1024
OLD_FILES = 3
FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")


class _PrivateLog(logging.handlers.RotatingFileHandler):
    def _open(self) -> io.TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", errors="replace", opener=private_opener)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk costs log lines, and nothing else."""


def open_log(path: Path) -> logging.Logger:
    handler = _PrivateLog(path, maxBytes=FILE_BYTES, backupCount=OLD_FILES, delay=True)
    handler.setFormatter(FORMAT)
    log = logging.Logger("lastdb", logging.INFO)
    log.addHandler(handler)
    return log
