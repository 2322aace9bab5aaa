"""Making a policy from a change, and refusing one that makes no sense."""

import copy

from msgspec import structs

from node.errors import Conflict, Invalid, TooLarge, close_names, command, quoted
from node.store import Reading, Rules, Schema, natural_age
from node.values import limits
from node.values.addresses import check_address
from node.values.policy import FIELD_OF_KEY, SETTINGS, Settings
from node.values.schedule import check_schedule
from node.values.units import SECOND_US


def stored_policy(schema: Schema) -> Settings | None:
    """Refuses an unreadable policy, since a change that built on a guess at it could erase more than was meant."""
    if schema.policy_error:
        raise unreadable(schema)
    return schema.policy


def unreadable(schema: Schema) -> Conflict:
    return Conflict(
        f"{schema.label} keeps all its rows, because {schema.policy_error}.",
        f"{_command('clear', schema)}, then set the policy again.",
        code="damaged_policy",
    )


def longest_lifetime_us(policy: Settings | None) -> int | None:
    """None when some of the rows that it erases have no fixed lifetime."""
    if policy is None or (not policy.ttl_seconds and (policy.keep_last or policy.max_bytes or policy.expires_field)):
        return None
    return max([policy.ttl_seconds or 0, *policy.hash_ttl_seconds.values()]) * SECOND_US


def merged(schema: Schema, base: Settings | None, change: Settings, *, all_partitions: bool = False) -> Settings:
    """`base`, with the settings that `change` names put in. A table such as --hash-ttl gains entries."""
    if all_partitions and change.hash_partitions:
        raise Invalid("--hash and --all-partitions contradict each other.", "Give one of them.")
    base = base or Settings()
    named = change.given()
    if not named and not all_partitions:
        raise Invalid("No setting was given.", _command("set", schema, "--ttl", "30d"))
    tables = {name: getattr(base, name) | value for name, value in named.items() if isinstance(value, dict)}
    policy = structs.replace(base, **named | tables)
    policy.hash_partitions = [] if all_partitions else sorted(set(policy.hash_partitions or ()))
    if not policy.has_effect:
        raise Invalid(
            "A policy needs one of --ttl, --hash-ttl, --keep-last, --max-bytes or --expires-field.",
            _command("set", schema, "--ttl", "30d"),
        )
    if change.age_from and not policy.uses_age:
        raise Invalid("--age-from has no effect without a lifetime or a cap.", "Add --ttl, or leave it out.")
    expires = policy.ttl_seconds or policy.hash_ttl_seconds or policy.expires_field or schema.own_lifetimes
    if change.grace_seconds and not expires:
        raise Invalid("--grace follows expiry, and a cap expires nothing.", "Add --ttl, or leave it out.")
    if (policy.roll_up_seconds is None) != (policy.into is None):
        raise Invalid("--roll-up and --into go together.", "Give both, as in --roll-up 1h --into Hourly.")
    return _with_age(schema, policy)


def without(schema: Schema, base: Settings, options: list[str]) -> Settings | None:
    """`base` without the named settings, or None if what is left would have no effect."""
    policy = copy.deepcopy(base)
    for option in options:
        key, colon, entry = option.removeprefix("--").partition(":")
        name = key if key in SETTINGS else FIELD_OF_KEY.get(key.replace("-", "_"))
        if name == "hash_partitions":
            raise Invalid(
                "Removing the --hash list would widen the policy to every partition.",
                _command("set", schema, "--all-partitions"),
            )
        if name and colon and isinstance(table := getattr(policy, name), dict):
            if table.pop(entry, None) is None:
                raise Invalid(f"{quoted(entry)} has no {SETTINGS[name].option}.", _command("get", schema))
        elif name and not colon:
            setattr(policy, name, getattr(Settings(), name))
        else:
            choices = ", ".join(key.replace("_", "-") for key in FIELD_OF_KEY if key != "hash")
            raise Invalid(f"{quoted(option)} is not a setting.", f"--only takes {choices} or hash-ttl:PARTITION.")
    if policy.roll_up_seconds is None or policy.into is None:
        policy.roll_up_seconds = policy.into = None
    return _with_age(schema, policy) if policy.has_effect else None


def _with_age(schema: Schema, policy: Settings) -> Settings:
    policy.age_from = (policy.age_from or natural_age(schema.layout)) if policy.uses_age else None
    return policy


def check(tx: Reading, schema: Schema, policy: Settings) -> None:
    """Refuse a policy that does not fit the schema's definition."""
    _check_partitions(schema, policy)
    if policy.age_from == "key" and not schema.is_series:
        raise Invalid(
            f"--age-from key needs a range key, and {schema.label} is a {schema.layout} schema.",
            "Use --age-from written or --age-from field:F.",
        )
    if policy.keep_last and schema.layout == "Single":
        raise Invalid(f"--keep-last has no effect on {schema.label}, which holds one row.", "Use --ttl.")
    if policy.schedule is not None:
        check_schedule(policy.schedule)
    if policy.archive is not None:
        check_address(policy.archive)
        if schema.info.system:
            raise Invalid(f"{schema.label} cannot be archived, since its size must stay bounded.", "Export it instead.")
    if schema.has_chunks:
        check_chunks(schema, policy)
    old = schema.policy or Settings()
    if policy.age_field not in (None, old.age_field):
        _check_field(tx, schema, "--age-from", policy.age_field or "")
    if policy.expires_field not in (None, old.expires_field):
        _check_field(tx, schema, "--expires-field", policy.expires_field or "")


def chunk_problem(schema: Schema, policy: Settings | None) -> str | None:
    """A chunk's samples are kept under one row, which has their time but none of their other fields."""
    for option, name in (("--age-from", policy.age_field), ("--expires-field", policy.expires_field)) if policy else ():
        if name not in (None, schema.info.time_field):
            return f"{option} reads the field {quoted(name)}, which a chunk lacks, so it would never expire chunks"
    return None


def check_chunks(schema: Schema, policy: Settings | None) -> None:
    if problem := chunk_problem(schema, policy):
        raise Conflict(
            f"{schema.label} cannot have both chunks and this policy: {problem}.",
            "Keep chunks in a schema of their own, with --ttl and --age-from key.",
            code="chunk_policy",
        )


def _check_partitions(schema: Schema, policy: Settings) -> None:
    scope = set(policy.hash_partitions or ())
    for option, hashes in (("--hash", scope), ("--hash-ttl", policy.hash_ttl_seconds.keys())):
        if hashes and (not schema.partitioned or schema.info.system):
            kind = "the node's own series" if schema.info.system else f"a {schema.layout} schema, with no partitions"
            raise Invalid(f"{option} does not apply: {schema.label} is {kind}.", f"Leave out {option}.")
        if any(not hash.strip() for hash in hashes):
            raise Invalid(f"{option} names an empty partition.", "Name one; --all-partitions covers them all.")
        if len(hashes) > limits.NAMED_PARTITIONS or any(len(h.encode()) > limits.KEY_BYTES for h in hashes):
            raise TooLarge(
                f"{option} takes at most {limits.NAMED_PARTITIONS} partitions of {limits.KEY_BYTES} bytes.",
                "Give those rows a schema of their own.",
            )
    if len(set(policy.hash_ttl_seconds.values())) > limits.PARTITION_LIFETIMES:
        raise TooLarge(
            f"--hash-ttl takes at most {limits.PARTITION_LIFETIMES} different lifetimes.",
            "Let partitions share lifetimes, or give each row its own with --expires-field.",
        )
    if scope and (outside := policy.hash_ttl_seconds.keys() - scope):
        raise Invalid(
            f"--hash-ttl names {quoted(min(outside))}, which the policy's --hash list leaves out.",
            "Add it to the list, or use --all-partitions.",
        )


def _check_field(tx: Reading, schema: Schema, option: str, name: str) -> None:
    info = schema.info
    known = set(info.fields)
    if info.any_fields and name not in known and name:
        seen = tx.known_fields(schema.id)
        # A schema that takes any field and has no rows yet may come to have this one.
        known |= seen if seen and tx.stored_rows(schema) else {name}
    if name not in known:
        close = close_names(name, known)
        raise Invalid(
            f"{option} names {quoted(name)}, which is not a field of {schema.label}.",
            f"Did you mean {close[0]}?" if close else command("schema", "add-field", schema.label, name[:80]),
            code="unknown_fields",
        )
    if info.field_types.get(name) == "bool":
        raise Invalid(f"{option} needs a time, and {quoted(name)} is a bool.", "Name a field that holds times.")


def check_rows(tx: Reading, schema: Schema, rules: Rules) -> None:
    """Refuse to start ageing by key while some keys hold no time. A policy that already does so may be changed."""
    if rules.policy.age_from != "key" or (schema.policy and schema.policy.age_from == "key"):
        return
    count, example = tx.undated_keys(schema, rules)
    if count:
        raise Conflict(
            f"{schema.label} cannot be aged by key: {count} of its range keys, such as {quoted(example)}, "
            "do not start with Unix seconds padded to 20 digits.",
            "Add --age-from written, or --age-from field:F.",
            code="undated_keys",
        )


def _command(verb: str, schema: Schema, *options: str) -> str:
    return command("schema-retention", verb, "--schema", schema.label, *options)
