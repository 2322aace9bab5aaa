"""Backups in S3-compatible storage."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from node.errors import Invalid, Unavailable, quoted
from node.system import disk

# The sweep waits for a backup, so each request has a time limit and few retries.
REQUEST_TIMEOUT = timedelta(seconds=60)
_RETRIES = 2
_PART_BYTES = 5 * 1024 * 1024  # the least that S3 takes
_MOST_PARTS = 9_000  # S3 allows 10,000
_PARTS_AT_ONCE = 2

_SETTINGS = {
    "access_key_id": ("ACCESS_KEY_ID",),
    "secret_access_key": ("SECRET_ACCESS_KEY",),
    "session_token": ("SESSION_TOKEN",),
    "region": ("REGION", "DEFAULT_REGION"),
    "endpoint": ("ENDPOINT_URL_S3", "ENDPOINT_URL", "ENDPOINT"),
    **{
        name: (name.upper(),)
        for name in (
            "container_authorization_token_file",
            "container_credentials_full_uri",
            "container_credentials_relative_uri",
            "role_arn",
            "role_session_name",
            "server_side_encryption",
            "sse_kms_key_id",
            "virtual_hosted_style_request",
            "web_identity_token_file",
        )
    },
}


class Bucket:
    def __init__(self, address: str, aws: dict[str, str]) -> None:
        self._address = address
        bucket, _, prefix = address.removeprefix("s3://").partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
            raise Invalid(f"{quoted(address)} names no bucket.", "Write it as s3://bucket/prefix.")
        config: Any = {
            setting: value
            for setting, names in _SETTINGS.items()
            if (value := next(filter(None, (aws.get(f"AWS_{name}") for name in names)), None))
        }
        endpoint = config.get("endpoint", "https://default")
        if not re.fullmatch(r"https?://[!-~]+", endpoint):
            raise Invalid(f"The S3 endpoint {quoted(endpoint)} is not a URL.", "AWS_ENDPOINT_URL=https://host:port")
        with self._explaining():
            self._store = S3Store(
                bucket,
                prefix=prefix.strip("/") or None,
                config=config,
                client_options={"timeout": REQUEST_TIMEOUT, "allow_http": endpoint.startswith("http://")},
                retry_config={"max_retries": _RETRIES, "retry_timeout": REQUEST_TIMEOUT * 2},
            )

    def ids(self) -> list[str]:
        with self._explaining():
            return list(obstore.list_with_delimiter(self._store)["common_prefixes"])

    def staging(self, id: str, name: str, scratch: Path) -> Path:
        return scratch

    def put(self, id: str, name: str, source: Path) -> None:
        part_bytes = max(_PART_BYTES, source.stat().st_size // _MOST_PARTS)
        with self._explaining():
            obstore.put(self._store, f"{id}/{name}", source, chunk_size=part_bytes, max_concurrency=_PARTS_AT_ONCE)

    def fetch(self, id: str, name: str, scratch: Path) -> Path | None:
        path = f"{id}/{name}"
        with self._explaining():
            try:
                size = obstore.head(self._store, path)["size"]
            except FileNotFoundError:
                return None
        # The time limit covers a whole response, so a large file comes in ranges.
        with open(scratch, "wb", opener=disk.private_opener) as file:
            for start in range(0, size, _PART_BYTES):
                with self._explaining():
                    part = obstore.get_range(self._store, path, start=start, end=min(start + _PART_BYTES, size))
                file.write(part)
        return scratch

    def remove(self, id: str, manifest: str) -> None:
        with self._explaining():
            obstore.delete(self._store, f"{id}/{manifest}")
            for page in obstore.list(self._store, f"{id}/", chunk_size=1000):
                obstore.delete(self._store, [item["path"] for item in page])

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = " ".join(str(error).partition("Debug source")[0].split())[:400]
            raise Unavailable(
                f"{self._address} failed: {cause}",
                "Check the bucket, the network and the AWS_* variables, then try again.",
                code="storage_error",
            ) from error
