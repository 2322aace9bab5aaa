"""The parts of a mutation that depend on what the row holds now: an expected value, and increments."""

from typing import Any

import msgspec

from node.errors import Conflict, Invalid, quoted
from node.store import Schema
from node.wire.base import Fields
from node.wire.rows import Expected, Mutation

# The range of a 64-bit integer, which programs in any language can read.
_COUNTER_LIMIT = 2**63


def check_expected(expected: Expected, current: Fields) -> None:
    actual = current.get(expected.field)
    if expected.type == "absent" and expected.value is not None:
        raise Invalid("An `absent` expectation takes no value.", 'Use "type": "value".')
    if actual != expected.value or isinstance(actual, bool) != isinstance(expected.value, bool):
        raise Conflict(
            f"{_describe(expected.field, actual)}, which is not what was expected.",
            "Read the row again, then retry.",
            code="cas_conflict",
            details={"field": expected.field, "expected": expected.value, "actual": actual},
        )


def incremented(schema: Schema, mutation: Mutation, current: Fields) -> Fields:
    """The new value of each field that the mutation adds to. One that is absent or null counts as 0."""
    if mutation.mutation_type not in ("create", "update"):
        raise Invalid(f"A {mutation.mutation_type} takes no increment.", 'Use "mutation_type": "update".')
    given = {schema.info.key.hash_field, schema.info.key.range_field, *(mutation.fields_and_values or ())}
    values = {}
    for name, amount in mutation.increment.items():
        if name in given:
            raise Invalid(f"The field {quoted(name)} is a key or is given a value.", "Increment another field.")
        if type(start := 0 if current.get(name) is None else current[name]) not in (int, float):
            raise Invalid(f"{_describe(name, start)}, which is not a number.", "Set it to one.", code="wrong_type")
        # The parts are checked first, since Python cannot add a huge integer to a float.
        if not (_fits(start) and _fits(amount) and _fits(start + amount)):
            raise Invalid(f"The field {quoted(name)} would not fit in 64 bits.", "Reset it.", code="overflow")
        values[name] = start + amount
    return values


def _fits(number: float) -> bool:
    return -_COUNTER_LIMIT <= number < _COUNTER_LIMIT


def _describe(field: str, value: Any) -> str:
    text = "absent" if value is None else msgspec.json.encode(value)[:80].decode(errors="ignore")
    return f"The field {quoted(field)} is {text}"
