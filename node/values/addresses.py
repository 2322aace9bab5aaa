"""The address of a destination: a folder, or s3://bucket/prefix."""

import os
import re

from node.errors import Invalid, quoted


def absolute_address(given: str) -> str:
    """As a user typed it, made to mean the same to a node in another working directory."""
    if not given:
        raise Invalid("The destination is empty.", "Give a folder or s3://bucket/prefix.")
    return given.rstrip("/") if "://" in given else os.path.abspath(os.path.expanduser(given))


def check_address(address: str) -> None:
    if "\0" in address or not re.match(r"/|s3://[\w.-]+(/|\Z)", address, re.ASCII):
        raise Invalid(f"{quoted(address)} is not a destination.", "Give an absolute folder or s3://bucket/prefix.")
