"""Asking before a change takes rows."""

import sys
from collections.abc import Callable
from typing import Any

import typer
from msgspec import structs

from lastdb_cli import output, progress
from node.errors import Conflict
from node.wire.routes import Request, Response, Route

_UNCHANGED = "Nothing was changed."


def call(
    route: Route[Request, Response],
    request: Request,
    *,
    yes: bool,
    preface: Callable[[dict[str, Any]], None] = lambda details: None,
) -> Response:
    """On a terminal the node refuses a change that takes any row, and this asks; elsewhere the refusal stands."""
    can_ask = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    try:
        return progress.call(route, structs.replace(request, confirm_expire_existing=yes, ask=can_ask))
    except Conflict as error:
        if error.code != "confirmation_required":
            raise
        preface(error.details)
        if not can_ask:
            raise
        output.note(error.message.removesuffix(_UNCHANGED).strip())
    if not typer.confirm("Go ahead?", err=True):
        raise Conflict(_UNCHANGED, "", code="declined")
    return progress.call(route, structs.replace(request, confirm_expire_existing=True))
