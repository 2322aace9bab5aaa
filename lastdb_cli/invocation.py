"""What the options common to all commands chose."""

from pathlib import Path

from node.client import Client


class Invocation:
    data_dir: Path | None = None
    as_json = False
    client: Client | None = None


current = Invocation()


def connect() -> Client:
    current.client = current.client or Client(current.data_dir)
    return current.client


def end() -> None:
    if current.client:
        current.client.close()
    vars(current).clear()
