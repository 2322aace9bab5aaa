"""What the state machine draws. Values come from short lists, so that keys collide and rules meet."""

from typing import NamedTuple

from hypothesis import strategies as st
from model import DAY, HOUR, LAYOUTS, MINUTE, SECOND, YEAR, iso


def one_of(*values):
    return st.sampled_from(values)


HASHES = ("a", "b", "c'é")
# From the present. The last four lie about the point where caps stop counting a row.
OFFSETS = (0, *(-n * SECOND for n in (1, 5, 9, 10, 11, 59, 60, 61)), -HOUR, -2 * DAY, 5 * SECOND, 30 * SECOND)
OFFSETS += (10 * MINUTE, 10 * MINUTE + 5 * SECOND, HOUR, 3 * YEAR)

layouts = st.lists(one_of(*LAYOUTS, "HashRange", "HashSeries"), min_size=1, max_size=2)
picks = st.integers(0, 59)
hashes = one_of(*HASHES)
lifetimes = one_of(10, 1, 60, 3600, 86_400)
waits = one_of(SECOND, 1, SECOND // 2, 5 * SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR - 1, HOUR, DAY, 200 * DAY)
steps = st.builds(
    int.__mul__, one_of(5 * SECOND, 10 * MINUTE, 10 * MINUTE + 1, DAY, 7 * DAY, 80 * DAY, 2 * YEAR), one_of(1, -1)
)
downtimes = one_of(0, SECOND, MINUTE, 2 * HOUR, 46 * DAY)
# How wrong the wall clock is after a reboot. With None it starts in 1970.
boot_errors = one_of(0, DAY, 0, None, -DAY, 80 * DAY, 6 * YEAR)
own_lifetimes = one_of(
    None, "last:1", None, "time:5000", "last:2", "last:3", "time:1", "time:90000", "forever", "ephemeral"
)


class Moment(NamedTuple):
    offset: int
    spelling: str

    def value(self, now):
        us = now + self.offset
        return {"s": us // SECOND, "ms": us // 1000, "iso": iso(us)}[self.spelling]


class Draft(NamedTuple):
    """A row for any layout, at any time."""

    hash: str
    when: Moment
    key_form: str
    text: str
    seen: object
    until: object

    def fields(self, table, now):
        seconds = f"{(now + self.when.offset) // SECOND:020}"
        key = {"host": self.hash, "seq": self.key_form.format(seconds), "time": self.when.value(now)}
        fields = {name: key[name] for name in (table.hash_field, table.range_field) if name}
        for name in ("text", "seen", "until"):
            if (value := getattr(self, name)) is not ...:
                fields[name] = value.value(now) if isinstance(value, Moment) else value
        return fields


MOMENTS = [Moment(offset, spelling) for spelling in ("s", "ms", "iso") for offset in OFFSETS]
# The last two are undated: a sequence number, and a malformed key that sorts among the dated ones.
key_forms = one_of(*["{}"] * 6, "{}.5", "{}.25#x", "{}#a", "{}-b", "0" * 19 + "7", "{:.19}x")
field_times = one_of(..., *MOMENTS, *[..., None, "", 0, "soon"] * 3)
drafts = st.builds(Draft, hashes, one_of(*MOMENTS), key_forms, one_of("x", ..., "é" * 12), field_times, field_times)


class Write(NamedTuple):
    """With `reuse`, it is aimed at a row that is already stored: by its key, or for JOINING by its fields."""

    kind: str
    draft: Draft
    ttl: str | None
    reuse: int | None


reuses = st.none() | picks
JOINING = ("add", "repeat", "replace")
writes = st.builds(Write, one_of("put", "update", "put", "create", "delete", *JOINING), drafts, own_lifetimes, reuses)

SETTINGS = {
    "ttl_seconds": lifetimes,
    "keep_last": one_of(2, 1, 3, 70),
    "max_bytes": one_of(150, 40, 60, 300, 2000),
    "expires_field": one_of("until", "seen"),
    "age_from": one_of("written", "field:seen", "key"),
    "grace_seconds": one_of(5, 60),
    "hash_ttl_seconds": st.dictionaries(hashes, lifetimes, min_size=1, max_size=2),
    "hash_partitions": st.lists(hashes, max_size=2, unique=True).map(sorted),  # empty: all partitions
    "roll_up_seconds": one_of(60, 7, 3600),
    "batch_size": one_of(1, 2, 3, 64),
}
policy_changes = st.lists(
    st.one_of(*(st.tuples(st.just(name), values) for name, values in SETTINGS.items())), min_size=1, max_size=4
).map(dict)
first_policies = st.builds(
    dict.__or__,
    one_of({"keep_last": 2}, {"ttl_seconds": 10}, {"ttl_seconds": 60}, {"max_bytes": 300}, {"expires_field": "until"}),
    st.builds(dict.__or__, one_of({"roll_up_seconds": 60}, {}), policy_changes),
)
cleared_settings = st.lists(one_of(*(name for name in SETTINGS if name != "hash_partitions")), max_size=2, unique=True)
