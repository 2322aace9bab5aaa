"""From environment variables to obstore's settings. They are passed whole, since a daemon has other variables."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any

from obstore.exceptions import BaseError, UnknownConfigurationKeyError
from obstore.store import S3Store

from node.errors import Invalid, quoted

# The sweep waits for a backup, so each request has a time limit, and so have its retries.
_REQUEST_TIMEOUT = timedelta(seconds=60)
_ATTEMPTS = "8"
# Each pause is drawn between the first one and three times the one before, so seven of them take about half a minute.
BACK_OFF = {"init_backoff": timedelta(milliseconds=500), "max_backoff": timedelta(seconds=15), "base": 3}
# An instance or a container hands out its credentials here, and they must not pass through a proxy.
_LINK_LOCAL = "169.254.0.0/16,fd00:ec2::/32"
# obstore refuses a setting that is given under two names.
_OTHER_NAMES = {"aws_endpoint": "aws_endpoint_url", "aws_token": "aws_session_token"}

# obstore panics on a value that cannot go into a header or a URL.
_TEXT = (r"[ -~]*", "has a control character or one that is not ASCII")
_URL = (r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", "is not a URL such as https://host:port")
_REGION = (r"[\w-]+", "is not a region such as us-east-1")
_FORMS = {
    "aws_access_key_id": _TEXT,
    "aws_secret_access_key": _TEXT,
    "aws_session_token": _TEXT,
    "aws_endpoint_url": _URL,
    "aws_endpoint_url_s3": _URL,
    "aws_region": _REGION,
    "aws_default_region": _REGION,
    "aws_max_attempts": (r"[1-9][0-9]{0,2}", "is not a number from 1 to 999"),
}


def store_arguments(variables: dict[str, str]) -> dict[str, Any]:
    """The keyword arguments of an S3Store."""
    # A file of variables that was written on Windows leaves a carriage return after each value.
    given = {name.lower(): value.strip() for name, value in sorted(variables.items()) if value.strip()}
    for other, name in _OTHER_NAMES.items():
        if other in given:
            given.setdefault(name, given.pop(other))
    for name, (pattern, fault) in _FORMS.items():
        if name in given and not re.fullmatch(pattern, given[name], re.ASCII):
            shown = "" if pattern == _TEXT[0] else f", {quoted(given[name])},"
            raise Invalid(f"{name.upper()}{shown} {fault}.", "Correct that variable.", code="bad_s3_setting")

    endpoint = given.get("aws_endpoint_url_s3") or given.get("aws_endpoint_url") or "https://"
    scheme = endpoint.partition(":")[0]
    defaults = {"aws_timeout": f"{_REQUEST_TIMEOUT // timedelta(milliseconds=1)}ms", "aws_allow_http": scheme == "http"}
    if "aws_proxy_url" not in given and (proxy := given.get(f"{scheme}_proxy") or given.get("all_proxy")):
        defaults |= {"aws_proxy_url": proxy, "aws_proxy_excludes": f"{_LINK_LOCAL},{given.get('no_proxy', '')}"}
    bundle = given.get("aws_ca_bundle")
    return {
        "config": defaults | {name: value for name, value in given.items() if _is_setting(name, value)},
        "client_options": {"root_certificate": Path(bundle).read_bytes()} if bundle else None,
        "retry_config": {
            "max_retries": int(given.get("aws_max_attempts", _ATTEMPTS)) - 1,
            "retry_timeout": _REQUEST_TIMEOUT * 2,
            "backoff": BACK_OFF,
        },
    }


def _is_setting(name: str, value: str) -> bool:
    """obstore has no list of its settings, but says when it meets another name. Making a store sends no request."""
    if not name.startswith("aws_") or name in ("aws_bucket", "aws_bucket_name"):
        return False
    config: Any = {name: value}
    try:
        S3Store(config=config)
    except UnknownConfigurationKeyError:
        return False
    except BaseError:  # it lacks the other settings
        pass
    return True
