"""What an input (a file, a stream or a batch) should do to the model's tables."""

import re
from collections import Counter
from dataclasses import replace

from model import Refused, compact_json, time_in


def content(fields):
    return compact_json({name: value for name, value in fields.items() if name != "time"})


def import_order(table, many):
    """A request's rows are written a partition at a time, and in a time series by their times."""
    by_time = table.range_field == "time" and table.policy.age_from != "written"
    return sorted(many, key=lambda row: (table.partition(table.key_of(row)) or "", by_time and time_in(row["time"])))


class Input:
    """One input's share of one table, which may come in several parts."""

    def __init__(self):
        self.keys = set()  # the stored rows that it has written or found
        self._earlier_keys = set()
        self._to_replace = {}
        self._replaced = set()

    def add(self, table, fields, written, now, ttl=None, *, overwrite):
        """Returns what the row adds to the report."""
        time = table.key_of(fields)
        key = self._place(table, time, fields, overwrite) if table.range_field == "time" else time
        old, alive = table.rows.get(key), key in table.rows and not table.is_expired(key, now)
        trial = table.copy(pins=table.pins if old is None else frozenset(), clocks=None)
        trial.policy = replace(table.policy, max_bytes=None)
        trial.write(key, fields, written, now, ttl)
        new, hidden = trial.rows[key], replace(trial, pins=table.pins).is_expired(key, now)
        same = bool(old) and (content(old.fields), old.expires, old.last) == (content(fields), new.expires, new.last)
        same = same and (not old.last or trial.partitions == table.partitions)
        renews = table.policy.age_from == "written" and not table.pinned(key)
        if not same or (renews if alive else not hidden):
            table.write(key, fields, written, now, ttl)
        self.keys.add(key)
        if overwrite:
            self._replaced.add(time)
        outcome = "unchanged" if same and (alive or hidden) else "replaced" if alive else "imported"
        return Counter({outcome: 1, "already_expired": int(table.is_expired(key, now))})

    def load(self, table, fields, written, now, *, overwrite):
        try:
            return self.add(table, fields, written, now, overwrite=overwrite)
        except Refused:
            return Counter(rejected=1)

    def end_part(self, table):
        """Erases the rows that `overwrite` has displaced, and returns how many."""
        left = [key for time in self._replaced for key in self._to_replace.get(time, ())]
        gone = [key for key in left if key in table.rows and key not in self.keys and not table.pinned(key)]
        table.erase(gone)
        self._earlier_keys, self._to_replace, self._replaced = set(self.keys), {}, set()
        return len(gone)

    def _place(self, table, time, fields, overwrite):
        stored = table.rows_of_time(time)
        if not stored:
            return time
        if overwrite:
            waiting = self._to_replace.setdefault(time, [] if stored[-1] in self._earlier_keys else list(stored))
            while waiting:
                if (key := waiting.pop(0)) in table.rows and key not in self.keys:
                    return key
        elif equal := [
            key for key in stored if key not in self.keys and content(table.rows[key].fields) == content(fields)
        ]:
            return min(equal, key=lambda key: table.rows[key].written)
        last = re.search("#n(.*)", stored[-1][1])
        return time[0], f"{time[1]}#n{int(last[1] if last else 0) + 1:07}"
