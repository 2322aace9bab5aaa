"""A state machine that does the same things to a real node and to the model, and compares them after each."""

import os
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import model_inputs as draw
import model_rollups as rollups
from harness import FakeClock, LocalNode, ledger, problems, run_sql
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine
from model import DAY, LAYOUTS, MINUTE, NO_POLICY, SECOND, WHOLE_SCHEMA, Refused, Table, iso, key_time, time_in
from model_clocks import Clocks
from model_loading import Input, import_order

from node.errors import NodeError
from node.retention.long_jobs import LongJobs
from node.retention.throttle import Throttle
from node.store.engine import snapshots
from node.store.expiry import caps, reindex
from node.store.rows import appending, blocks, erase, filing, packing
from node.values import limits
from node.wire import disk, retention, routes, rows, schemas
from node.wire.base import Key

SOAK = os.environ.get("LASTDB_SOAK") == "1"
_KEEP_ROWS_FROM_WAITING = ("keep_last", "max_bytes", "expires_field", "age_from")


def explore(folder, examples, *, steps=40, random_seed=None, **options):
    """Without a seed, every run is the same. Returns how often each thing of interest happened."""
    reached = Counter()

    def machine():
        return NodeAgainstModel(folder, reached)

    chosen = settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=random_seed is None,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        **options,
    )
    run_machine(machine if random_seed is None else seed(random_seed)(machine), settings=chosen)
    return reached


def same(what, found, expected):
    if isinstance(found, dict) and found != expected:
        differing = [key for key in found | expected if found.get(key, ...) != expected.get(key, ...)]
        found, expected = ({key: side[key] for key in differing if key in side} for side in (found, expected))
    assert found == expected, f"{what}: the node has {found}, the model {expected}"


def pick(items, number):
    return list(items)[number % len(items)]


class NodeAgainstModel(RuleBasedStateMachine):
    def __init__(self, folder, reached):
        super().__init__()
        self.reached = reached
        self.cleanup = ExitStack()
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        # Real slices end on a timer, which would make a failure impossible to replay.
        self.short_slices = False
        self.cleanup.enter_context(patch.object(Throttle, "should_stop", lambda _: self.short_slices))
        self.cleanup.enter_context(patch.multiple(Throttle, rest_secs=lambda _: 0, step_size=lambda _: 1))
        self.cleanup.enter_context(patch.object(packing, "waiting", self.partitions_to_pack))
        self.cleanup.enter_context(patch.object(appending, "_LEAST_LIFE_US", 0))  # lifetimes here are short
        self.packs_at_once, self.collected = False, None
        self.clock = FakeClock()
        self.node = LocalNode(self.folder / "home", self.clock)
        self.cleanup.callback(lambda: self.node.stop())

        self.time = Clocks(*[self.clock.wall_us()] * 3)
        self.tables = {}
        self.paused = False
        self.undo_ends = {}  # by table, after a change that was not confirmed
        self.reaped = 0
        self.audited = []
        self.compacted_at = 0  # the length of the audit then
        self.backups = {}

    def teardown(self):
        self.cleanup.close()

    @initialize(
        layouts=draw.layouts,
        change=draw.first_policies,
        first=st.lists(st.tuples(draw.drafts, draw.own_lifetimes), min_size=6, max_size=10),
        run=draw.one_of(12, 0, 12, 20, 100),
        block_rows=draw.one_of(3, 64, 2, 5),
        packs_at_once=draw.one_of(True, True, False),
        collected=st.none() | st.none() | draw.drafts,
    )
    def create_schemas(self, layouts, change, first, run, block_rows, packs_at_once, collected=None):
        # With a collector, a row like that one comes between any two steps, and most policies let it wait.
        if (
            collected and not packs_at_once
        ):  # as if rows always arrived just before a change, so that they are still waiting
            self.cleanup.enter_context(patch.object(LongJobs, "empty_inbox_of"))
        self.collected, layouts = collected, ["HashSeries"] if collected else layouts
        # With small blocks and small steps, a few rows are enough to meet every boundary.
        self.packs_at_once = packs_at_once
        if block_rows < 64:
            self.cleanup.enter_context(patch.multiple(blocks, MOST_ROWS=block_rows, WORTH_PACKING_ROWS=2))
            self.cleanup.enter_context(patch.multiple(erase, _ENOUGH_WORK=8, _MOST_WORK=40))
            self.cleanup.enter_context(patch.multiple(reindex, _ROWS_TO_INDEX=3, _ROWS_TO_COUNT=3))
            self.cleanup.enter_context(patch.object(caps, "_ROWS_A_STEP", 2))
            self.cleanup.enter_context(patch.multiple(filing, _ROWS_A_STEP=2, _PARTITIONS_A_STEP=2))
        for number, layout in enumerate(layouts):
            table = Table(f"{layout}{number}", *LAYOUTS[layout], clocks=self.time)
            self.tables[table.name] = table
            ranged = {"time_field" if table.range_field == "time" else "range_field": table.range_field}
            fields = dict.fromkeys(("text", "seen", "until"))
            self.node.create_schema(table.name, hash_field=table.hash_field, fields=fields, **ranged)
            self.node.create_schema(table.rollup_name, hash_field=table.hash_field, **ranged)
            self.set_policy(number, change, confirm=True)
            self.write_batch([(number, draw.Write("put", draft, ttl, None)) for draft, ttl in first])
        if run:
            self.import_a_run(0, first[0][0], run, spread=3)

    # Comparing

    def table(self, number):
        return pick(self.tables.values(), number)

    def stored(self, table, *, include_expired=True):
        pages = self.node.export_pages(table.name, include_expired=include_expired)
        return {(row["_key"]["hash"], row.pop("_key")["range"]): row for page in pages for row in page.rows}

    def both(self, on_model, on_node):
        """Both results, or None when both refuse for the same reason."""
        results, refusals = [], []
        for act in (on_model, on_node):
            try:
                results.append(act())
                refusals.append(None)
            except (Refused, NodeError) as error:
                refusals.append(error.code if isinstance(error, NodeError) else error.args[0])
        same("refusal", refusals[1], refusals[0])
        if not results:
            self.reached[f"refused: {refusals[0]}"] += 1
        return results or None

    def users_ledger(self):
        return [entry for entry in reversed(ledger(self.node)) if entry.schema in self.tables]

    def newly_audited(self, caller):
        """Rows by schema and reason, since the last look."""
        entries, counts = self.users_ledger(), Counter()
        same("the earlier audit", entries[: len(self.audited)], self.audited)
        for entry in entries[len(self.audited) :]:
            most = (caller == "ttl-sweep" and self.tables[entry.schema].policy.batch_size) or 64
            assert 0 < entry.keys <= most, f"a batch of the wrong size: {entry}"
            same("the audit's caller", entry.caller, caller)
            counts[entry.schema, entry.reason] += entry.keys
            self.reached[f"erased: {entry.reason}"] += entry.keys
            self.reached["a batch of 64"] += entry.keys == 64
        self.audited = entries
        return counts

    @invariant()
    def the_node_matches_the_model(self):
        self.reached["steps"] += 1
        if self.packs_at_once:
            self.pack()
        if self.collected and self.tables and len(self.table(0).rows) < 120:
            self.collect(0, [[self.collected._replace(hash=hash) for hash in draw.HASHES[:2]]], filing_steps=0)
        for table in self.tables.values():
            expected = {}
            for key, row in sorted(table.rows.items()):
                expected[key] = row.fields | {"_written_at": iso(row.written), "_expires_at": None}
                expected[key] |= {"_expires_at": iso(row.expires)} if row.expires else {}
                expected[key] |= {"_ttl": f"last:{table.partitions[table.partition(key)]}"} if row.last else {}
            same("stored rows", self.stored(table), expected)
            visible = [key for key in expected if not table.is_expired(key, self.time.now)]
            same("visible rows", list(self.stored(table, include_expired=False)), visible)
            same("visible rows, counted", self.node.count(table.name), len(visible))
            if table.range_field == "time":
                same("the rollup", rollups.stored_rollup_rows(self.node, table), rollups.rollup_rows(table))
                same("stats", rollups.answered_stats(self.node, table), rollups.stats(table, self.time.now))
        same("problems", problems(self.node), [])
        same("the audit", self.newly_audited(None), {})

    @rule(table=draw.picks, row=draw.picks)
    def inspect(self, table, row):
        table, now, status = self.table(table), self.time.now, self.node.status().local_retention
        same("rows_reaped", (status.rows_reaped, status.failures), (self.reaped, 0))
        if not table.rows:
            return
        key, expired = pick(table.rows, row), table.expired(now)
        same("get", self.node.get(table.name, *key), None if key in expired else table.rows[key].fields)
        state = "expired" if key in expired else "over_cap" if key in table.over_cap(now) else "live"
        explained = self.node.call(routes.EXPLAIN, retention.Explain(table.name, Key(*key)))
        same("explain", explained.state, "pinned" if table.pinned(key) else state)
        neighbours = [other for other in table.rows if other[0] == key[0] and other not in expired]
        backwards = self.node.query(table.name, key[0], descending=True) if table.range_field else None
        if backwards is not None:
            same("a partition, backwards", list(backwards), [table.rows[k].fields for k in sorted(neighbours)[::-1]])
        same("a partition's count", self.node.count(table.name, key[0]), len(neighbours))

    # Writes

    def aim(self, table, draft, reuse, kind="put"):
        fields = draft.fields(table, self.time.now)
        if reuse is None or not table.rows:
            return table.key_of(fields), fields
        key = pick(table.rows, reuse)
        old = table.rows[key].fields
        fields |= {name: old[name] for name in (table.hash_field, table.range_field) if name}
        return key, old if kind == "repeat" else fields

    def mutate(self, writes, send):
        aimed = [(self.table(n).name, w, *self.aim(self.table(n), w.draft, w.reuse, w.kind)) for n, w in writes]
        deleted = Counter()

        def mutation(name, write, key, fields):
            if write.kind == "delete":
                return rows.Mutation(name, "delete", key_value=Key(*key))
            if write.kind in draw.JOINING:
                return rows.Mutation(name, "put", fields, ttl=write.ttl, replace=write.kind == "replace")
            return rows.Mutation(name, write.kind, fields, None if write.reuse is None else Key(*key), ttl=write.ttl)

        def on_model():
            tables, now = {name: table.copy() for name, table in self.tables.items()}, self.time.now
            inputs = {name: Input() for name in tables}
            for (name, write, key, fields), sent, at in zip(
                aimed, mutations, self.time.write_times(len(aimed)), strict=True
            ):
                table = tables[name]
                if write.kind == "delete":
                    deleted[name, "delete"] += key in table.rows
                    table.erase({key} & table.rows.keys())
                elif write.ttl == "ephemeral":
                    continue
                elif table.range_field == "time" and sent.mutation_type == "put" and not sent.key_value:
                    inputs[name].add(table, fields, at, now, write.ttl, overwrite=sent.replace)
                else:
                    merges = sent.mutation_type != "put"
                    displaced = rollups.displaced(table, key, fields, now) if merges else ()
                    table.write(key, fields, at, now, write.ttl, merge=merges)
                    table.folded += displaced
                    inputs[name].keys.add(key)
            deleted.update({(name, "replace"): inputs[name].end_part(table) for name, table in tables.items()})
            self.tables = tables

        mutations = [mutation(*each) for each in aimed]
        if self.both(on_model, lambda: send(mutations)):
            same("the audit", self.newly_audited("user"), +deleted)

    @rule(table=draw.picks, write=draw.writes)
    def write_one(self, table, write):
        self.mutate([(table, write)], lambda mutations: self.node.call(routes.MUTATE, mutations[0]))

    @rule(writes=st.lists(st.tuples(draw.picks, draw.writes), min_size=2, max_size=6))
    def write_batch(self, writes):
        self.mutate(writes, lambda mutations: self.node.call(routes.MUTATE_BATCH, rows.MutationBatch(mutations)))

    @rule(table=draw.picks, drafts=st.lists(draw.drafts, min_size=3, max_size=6), keep=draw.one_of(1, 2))
    def write_the_last_few(self, table, drafts, keep):
        self.write_batch([(table, draw.Write("put", draft, f"last:{keep}", None)) for draft in drafts])

    def load(self, table, *parts, overwrite):
        """One input, with a request for each part."""
        input, resume, sent = Input(), None, []
        for many in parts:
            expected, times = Counter(), self.time.write_times(len(many))
            send = partial(self.node.import_rows, table.name, many, replace=overwrite, resume=resume)
            if not (results := self.both(table.require_date, send)):
                return
            report, sent = results[1], sent + many
            # The node judges whether an input is a repeat, but may say so only if it has a row that was folded.
            if report.already_summarised:
                assert any(rollups.was_folded(table, fields) for fields in sent)
                self.reached["a repeat of folded rows"] += 1
            for fields, at in zip(import_order(table, many), times, strict=True):
                if report.already_summarised and rollups.is_summarised(table, fields):
                    expected["unchanged"] += 1
                else:
                    expected += input.load(table, fields, at, self.time.now, overwrite=overwrite)
            expected += Counter(erased=input.end_part(table))
            resume = report.resume
            same("the audit", self.newly_audited("user"), +Counter({(table.name, "replace"): expected["erased"]}))
            names = ("imported", "unchanged", "replaced", "rejected", "already_expired", "erased")
            same("the import's report", +Counter({name: getattr(report, name) for name in names}), expected)
        self.reached["rows that share a time"] += any("#n" in (key[1] or "") for key in table.rows)

    @rule(
        table=draw.picks,
        drafts=st.lists(st.tuples(draw.drafts, draw.reuses, draw.one_of(1, 1, 2, 3)), min_size=1, max_size=5),
        overwrite=st.booleans(),
        splits=st.lists(draw.one_of(0, 1, 2, 4), min_size=1, max_size=2),
    )
    def import_some(self, table, drafts, overwrite, splits):
        table = self.table(table)
        many = [self.aim(table, draft, reuse)[1] for draft, reuse, copies in drafts for _ in range(copies)]
        for split in splits:
            self.load(table, many[:split], many[split:], overwrite=overwrite)

    @precondition(lambda self: sum(len(table.rows) for table in self.tables.values()) < 40)
    @rule(table=draw.picks, draft=draw.drafts, count=draw.one_of(12, 20, 64, 65, 130), spread=draw.one_of(1, 3, 70))
    def import_a_run(self, table, draft, count, spread):
        """Enough rows to fill batches, in one partition or across many."""
        table, hashes = self.table(table), [*draw.HASHES, *map(str, range(70))]
        many = [
            draft._replace(hash=hashes[n % spread]).fields(table, self.time.now - n // spread * SECOND)
            for n in range(count)
        ]
        self.load(table, many, overwrite=False)

    @precondition(lambda self: any(each.range_field and len(each.rows) < 60 for each in self.tables.values()))
    @rule(
        table=draw.picks,
        requests=st.lists(st.lists(draw.drafts, min_size=1, max_size=4), min_size=1, max_size=4),
        filing_steps=draw.one_of(0, 0, 1, 2),
    )
    def collect(self, table, requests, filing_steps):
        """Small requests of ever later rows, which wait in the inbox where the policy lets them."""
        each = self.table(table)
        for drafts in requests:
            times = [time_in(row.fields["time"]) for row in each.rows.values() if "time" in row.fields]
            at = max([self.time.now, *(time for time in times if time < self.time.now + DAY)]) + SECOND
            rows = [draft._replace(when=draft.when._replace(offset=0)).fields(each, at) for draft in drafts]
            self.load(each, rows, overwrite=False)
        self.reached["rows in the inbox"] += bool(run_sql(self.node.home, "SELECT 1 FROM inbox"))
        with self.node.runtime.store.writing() as tx:
            self.reached["an inbox that is half filed"] += any([tx.filing_step() for _ in range(filing_steps)][-1:])

    @precondition(lambda self: sum(len(table.rows) for table in self.tables.values()) < 20)
    @rule(table=draw.picks, draft=draw.drafts, period=draw.one_of(7, 60), scope=draw.one_of("row", None, "partition"))
    def drain_a_backlog(self, table, draft, period, scope):
        """A whole block of one partition, to fill a batch, to pin in, and to span several periods of a rollup."""
        self.import_a_run(table, draft, 70, spread=1)
        self.pack()
        if scope:
            self.pin(table, draft, 40, scope, pinned=True)
        self.the_node_matches_the_model()
        change = {"keep_last": 1, "ttl_seconds": 60, "batch_size": 64, "roll_up_seconds": period}
        self.set_policy(table, change, confirm=True)
        self.sweep(short_slices=False)

    @precondition(lambda self: any(len(table.rows) > 60 for table in self.tables.values()))
    @rule(table=draw.picks)
    def truncate(self, table):
        table = self.table(table)
        erased = +Counter({(table.name, "truncate"): len(table.rows)})

        def on_model():
            if table.pins:
                raise Refused("pinned")
            table.erase(list(table.rows))

        if self.both(on_model, lambda: self.node.call(routes.TRUNCATE, schemas.Empty(table.name, True))):
            same("the audit", self.newly_audited("user"), erased)

    # The owner's changes

    def change(self, old, make_new, send, confirm):
        """Previews, then makes the change. Returns the preview and the table that it describes."""
        if not (results := self.both(make_new, lambda: send(dry_run=True))):
            return None, None
        new, impact, now = results[0], results[1].impact, self.time.now
        was_expired, expired, over_cap = old.expired(now), new.expired(now), new.over_cap(now).keys()
        # Whether a row that was already over a cap is taken by this change is a matter of taste.
        least = len((expired | over_cap) - was_expired - old.over_cap(now).keys())
        if new.pins > old.pins:  # never previewed, though the row that last:N then spares counts towards other caps
            least = 0
        most = len(expired - was_expired) + len(over_cap)
        if self.time.step:  # the preview may then be as of the earlier time, if it takes more rows at that
            most = len(old.rows)
        else:
            same("previewed rows visible again", impact.rows_visible_again, len(was_expired - expired))
        assert least <= impact.rows_taken <= most, f"previewed rows taken: {impact}, not {least} to {most}"

        def on_model():
            if not confirm and 2 * impact.rows_taken > impact.rows_covered:
                raise Refused("confirmation_required")
            self.tables[new.name] = new
            self.undo_ends.pop(new.name, None)
            if impact.rows_taken and not confirm:
                longest = new.policy.ttl_seconds and max(
                    [new.policy.ttl_seconds, *new.policy.hash_ttl_seconds.values()]
                )
                self.undo_ends[new.name] = self.time.for_sweep + min((longest or 1) * SECOND // 10, 10 * MINUTE)
            self.reached["rows visible again"] += impact.rows_visible_again

        self.both(on_model, lambda: send(confirm_expire_existing=confirm))
        return impact, new

    def change_policy(self, old, policy, confirm, **request):
        def send(**consent):
            return self.node.call(routes.RETENTION, retention.Retention(schema=old.name, **request, **consent))

        impact, new = self.change(old, lambda: old.with_policy(policy), send, confirm)
        if impact and new.policy != NO_POLICY and not self.time.step:
            now = self.time.now
            expired = new.expired(now)
            covered = {key for key in new.rows if new.governed(key) or key in expired} - old.expired(now)
            same("previewed rows expired", impact.rows_expired, len(expired))
            same("previewed rows over a cap", impact.rows_over_cap, len(new.over_cap(now)))
            same("previewed rows covered", impact.rows_covered, max(len(covered), impact.rows_taken))
        stored, expected = self.node.get_retention(old.name).retention_policy, asdict(self.tables[old.name].policy)
        same("the policy", {name: getattr(stored or NO_POLICY, name) for name in expected}, expected)

    @rule(table=draw.picks, change=draw.policy_changes, confirm=draw.one_of(True, True, False))
    def set_policy(self, table, change, confirm):
        if self.collected and table % 4 < 3:
            change = {name: value for name, value in change.items() if name not in _KEEP_ROWS_FROM_WAITING}
        table, change = self.table(table), dict(change)
        if not table.partitioned:
            change = {name: value for name, value in change.items() if not name.startswith("hash_")}
        if not table.range_field and change.get("age_from") == "key":
            change["age_from"] = "written"
        if not (table.hash_field or table.range_field):
            change.pop("keep_last", None)
        if table.range_field != "time":
            change.pop("roll_up_seconds", None)
        elif "roll_up_seconds" in change:
            change["into"] = table.rollup_name
        own = table.policy.hash_ttl_seconds | change.get("hash_ttl_seconds", {})
        if listed := change.get("hash_partitions", table.policy.hash_partitions):
            change["hash_partitions"] = sorted({*listed, *own})
        policy = replace(table.policy, **change | {"hash_ttl_seconds": own})
        # Some settings are refused unless they come with a lifetime.
        if not (change and policy.erases) or ({"age_from", "grace_seconds"} & change.keys() and not policy.ttl_seconds):
            change["ttl_seconds"] = 60
            policy = replace(policy, ttl_seconds=60)
        self.change_policy(table, policy, confirm, action="set", all_partitions=listed == [], **change)

    @rule(table=draw.picks, spare=draw.one_of(-1, 0), sweep=st.booleans())
    def cap_bytes_at_a_boundary(self, table, spare, sweep):
        """At just the size of the rows that would otherwise stay, or a byte less."""
        self.set_policy(table, {"max_bytes": 10**9}, confirm=True)
        each, now = self.table(table), self.time.now
        staying = each.capped(now, each.stamp) - each.over_cap(now).keys()
        if staying:
            self.set_policy(table, {"max_bytes": sum(map(each.size, staying)) + spare}, confirm=sweep)
        if sweep:
            self.sweep(short_slices=False)
        else:  # not confirmed, so the daemon must leave what it takes
            self.sweeping(self.node.one_round, to_the_end=False)

    @rule(table=draw.picks, only=draw.cleared_settings, confirm=st.booleans())
    def clear_policy(self, table, only, confirm):
        table = self.table(table)
        policy = replace(table.policy, **{name: getattr(NO_POLICY, name) for name in only}) if only else NO_POLICY
        self.change_policy(table, policy, confirm, action="clear", only=only)

    def set_pin(self, table, target, pinned, confirm, *, by_time=False):
        key, make_new = Key(*target), partial(table.with_pin, target, pinned)
        if by_time and table.range_field == "time" and target[1]:
            key = Key(target[0], iso(key_time(target)))
            make_new = partial(table.with_time_pinned, (target[0], target[1].partition("#")[0]), pinned)

        def send(**consent):
            return self.node.call(routes.PIN, retention.SetPin(table.name, pinned, key, **consent))

        self.change(table, make_new, send, confirm)

    @rule(
        table=draw.picks,
        draft=draw.drafts,
        reuse=draw.one_of(*range(9), None),
        scope=draw.one_of("row", "partition", "time", "partition", "row", "schema"),
        pinned=draw.one_of(True, True, True, False),
    )
    def pin(self, table, draft, reuse, scope, pinned):
        table = self.table(table)
        key, _ = self.aim(table, draft, reuse)
        target = WHOLE_SCHEMA if scope == "schema" else key
        target = (key[0], None) if scope == "partition" and table.partitioned else target
        self.set_pin(table, target, pinned, True, by_time=scope == "time")

    @precondition(lambda self: any(table.pins for table in self.tables.values()))
    @rule(which=draw.picks, confirm=draw.one_of(True, True, False), by_time=st.booleans())
    def unpin(self, which, confirm, by_time):
        pins = [(table, target) for table in self.tables.values() for target in sorted(table.pins, key=str)]
        self.set_pin(*pick(pins, which), False, confirm, by_time=by_time)

    @rule(table=st.none() | draw.picks)
    def pause_or_resume(self, table):
        """Resuming comes first, or most sweeps would have nothing to do."""
        stopped = [each for each in (self, *self.tables.values()) if each.paused]
        target = stopped[0] if stopped else self if table is None else self.table(table)
        target.paused = not target.paused
        name = None if target is self else target.name
        self.node.call(routes.PAUSE, retention.Pause(target.paused, name, confirm_expire_existing=True))

    # Packing

    @staticmethod
    def partitions_to_pack(session, most=1):
        """Even a single row is worth packing here."""
        ready = "schema IN (SELECT id FROM schemas WHERE is_counted AND NOT erasing)"
        return session.all(f"SELECT schema, hash FROM partitions WHERE packable AND {ready} LIMIT ?", (most,))

    @rule()
    def pack(self):
        with self.node.runtime.store.writing() as tx:
            while tx.pack_step(self.time.now):
                self.reached["packing"] += 1

    @rule(
        table=draw.picks, age_from=draw.one_of("written", "field:seen", "key"), writes=st.lists(draw.writes, max_size=3)
    )
    def write_during_a_reindex(self, table, age_from, writes):
        """The change is stored, and then its index is made a step at a time, with a look and a write after each."""
        with patch.object(LongJobs, "reindex"):
            self.set_policy(table, {"age_from": age_from, "keep_last": 3}, confirm=True)
        name, jobs = self.table(table).name, self.node.runtime.long_jobs
        for write in writes:
            with self.node.runtime.store.writing() as tx:
                self.reached["a write during a re-index"] += jobs.step(tx, tx.schema(name), self.time.now)
            self.the_node_matches_the_model()
            self.write_one(table, write)
        jobs.resume(float("inf"))

    # Sweeping

    def erasable(self, table, *, in_turn=True):
        return table.erasable(self.time.for_sweep, in_turn=in_turn, caps=not self.time.step)

    def judge_by_the_true_time(self, table, gone):
        """Whatever the node made of its clocks, a row that it erased was over a cap or had truly expired."""
        truly_over = table.erasable(self.time.true + self.time.misled_ahead, caps=False)
        early = gone - truly_over.keys() - table.over_cap(self.time.now, in_turn=False).keys()
        assert not early, f"erased too soon by the true time: {early} of {table.name}"

    def sweeping(self, act, *, to_the_end, must_finish=()):
        """Unless it was asked to sweep `to_the_end`, the node need finish only the tables in `must_finish`."""
        # A pass does not go back for rows written behind it, so there any one cap may be the first to apply.
        in_turn = to_the_end or not self.node.runtime.sweeper.in_flight
        act()
        erased = Counter()
        for table in self.tables.values():
            allowed = self.erasable(table, in_turn=in_turn)
            if self.paused or table.paused:
                self.reached["held back by a pause"] += bool(allowed)
                allowed = {}
            elif to_the_end or self.time.for_sweep >= self.undo_ends.get(table.name, 0):
                self.undo_ends.pop(table.name, None)
            elif not self.time.misled_behind + self.time.misled_ahead:  # or the window may have been cut to fit
                self.reached["held back by an undo window"] += bool(allowed)
                allowed = {}
            gone = table.rows.keys() - self.stored(table).keys()
            self.judge_by_the_true_time(table, gone)
            assert gone <= allowed.keys(), f"erased too soon: {gone - allowed.keys()} of {table.name}"
            left = allowed.keys() - gone
            assert not (left and (to_the_end or table.name in must_finish)), f"not erased: {left} of {table.name}"
            self.reached["a pass cut short"] += bool(gone and left)
            erased.update((table.name, allowed[key]) for key in gone)
            if table.policy.into:
                periods = len(rollups.rollup_rows(table))
                table.folded += rollups.samples(table, gone)
                self.reached.update(f"rolled up: {allowed[key]}" for key in gone)
                self.reached["added to a rollup row"] += bool(gone) and len(rollups.rollup_rows(table)) == periods
            table.erase(gone)
        audited = self.newly_audited("ttl-sweep")
        same("the audit", *((audited, erased) if to_the_end else (audited.total(), erased.total())))
        self.reaped += erased.total()
        return erased.total()

    @rule(short_slices=st.booleans())
    def sweep(self, short_slices):
        self.short_slices, replies, joins = short_slices, [], self.node.runtime.sweeper.in_flight
        rehearsed = self.node.call(routes.SWEEP, retention.Sweep(dry_run=True)).rows_reaped
        expected = sum(len(self.erasable(table)) for table in self.tables.values())
        erased = self.sweeping(lambda: replies.append(self.node.sweep()), to_the_end=True)
        same("the dry run", rehearsed, expected)
        same("errors of the sweep", [each.error for each in replies[0].schemas.values() if each.error], [])
        if not joins:  # or the reply counts the whole pass
            same("rows_reaped", replies[0].rows_reaped, erased)

    @rule(wait=draw.one_of(SECOND, 0, MINUTE), rounds=draw.one_of(1, 2, 3))
    def sweep_a_little(self, wait, rounds):
        self.wait(wait)
        self.short_slices = True
        for _ in range(rounds):
            self.sweeping(self.node.one_round, to_the_end=False)

    @rule()
    def leave_the_daemon_alone(self):
        """What is overdue goes unasked, once it has had its time to gather and to be undone."""
        self.short_slices = False
        # A pass may take several rounds, and it does not go back for rows that expire behind it.
        whole_pass = partial(self.node.runtime.sweeper.run_due, float("inf"))
        self.sweeping(whole_pass, to_the_end=False)
        overdue = {name: self.erasable(table).keys() for name, table in self.tables.items()}
        in_doubt = self.time.step
        self.wait(16 * MINUTE)
        due = [name for name, table in self.tables.items() if overdue[name] & self.erasable(table).keys()]
        self.sweeping(whole_pass, to_the_end=False, must_finish=() if in_doubt else due)
        self.node.self_check.upkeep()
        kept, oldest = self.users_ledger(), self.time.for_sweep - limits.AUDIT_DAYS * DAY
        recent = [[each.keys for each in entries if time_in(each.at) >= oldest] for entries in (kept, self.audited)]
        same("the trimmed audit", *recent)
        self.audited = kept

    # Time

    @rule(us=draw.waits)
    def wait(self, us):
        self.clock.advance(us=us)
        self.time.advance(us)

    def let_a_moment_pass(self):
        """If setting a clock took no time, one that is set ahead and back would give out the same write times again."""
        self.wait(1000)
        self.node.runtime.guard.read()  # a wait may have just ended, and the node believes only a step that it has seen

    @rule(which=draw.one_of(0, 1, 2), early=draw.one_of(1, 0))
    def sweep_at_a_boundary(self, which, early):
        """At the very microsecond when some row expires or its grace ends, or at the one before."""
        ends = {
            end + grace
            for table in self.tables.values()
            for key in table.rows
            for end in table.ends(key).values()
            for grace in (0, table.grace(key))
        }
        if ahead := sorted(end for end in ends if end > self.time.now):
            self.wait(pick(ahead, which) - early - self.time.now)
            self.reached["a boundary"] += 1
            self.the_node_matches_the_model()
        self.sweep(short_slices=False)

    @rule(us=draw.steps, undo=st.booleans())
    def step_the_clock(self, us, undo):
        self.let_a_moment_pass()
        us = (undo and self.time.true - self.time.wall) or us
        if abs(self.time.wall + us - self.time.true) < 3000 * DAY:  # times before 1990 are refused
            self.clock.jump(us=us)
            self.time.jump(us)
        self.reached["clock ahead"] += self.time.wall > self.time.trusted
        self.reached["clock behind"] += self.time.wall < self.time.trusted

    @precondition(lambda self: self.time.step and not self.time.is_unset)
    @rule()
    def accept_the_clock(self):
        self.time.accept()
        request = retention.Sweep(accept_clock=True, confirm_expire_existing=True)
        self.sweeping(lambda: self.node.call(routes.SWEEP, request), to_the_end=True)
        self.reached["clock accepted"] += 1

    # The home

    @rule(downtime=draw.downtimes)
    def restart(self, downtime):
        self.node.stop()
        self.clock.advance(us=downtime)
        self.time.advance(downtime)
        self.node.start()
        self.reached["restarts"] += 1

    @rule(downtime=draw.downtimes, error=draw.boot_errors)
    def reboot(self, downtime, error):
        self.let_a_moment_pass()
        wall = MINUTE if error is None else self.time.true + downtime + error
        self.node.stop()
        self.clock.reboot(us=wall - self.time.wall)
        self.time.reboot(downtime, wall)
        self.node.start()
        self.reached["a reboot in 1970" if error is None else "reboots"] += 1

    @precondition(lambda self: len(self.backups) < 2)
    @rule()
    def back_up(self):
        """A sweep that is asked for meanwhile must erase nothing."""
        cut = snapshots.cut

        def sweep_then_cut(*arguments):
            self.node.sweep()
            cut(*arguments)

        destination = str(self.folder / f"backup-{len(self.backups)}")
        with patch.object(snapshots, "cut", sweep_then_cut):
            self.node.call(routes.BACKUP, disk.CreateBackup(destination))
        tables = [table.copy() for table in self.tables.values()]
        self.backups[destination] = (tables, self.audited, self.reaped, self.time.last_write)

    @precondition(lambda self: self.backups and not self.time.is_unset)
    @rule(which=draw.picks, resume=st.booleans())
    def restore(self, which, resume):
        """Into a new home, where the run goes on."""
        destination = pick(self.backups, which)
        tables, self.audited, self.reaped, last_write = self.backups[destination]
        self.tables, self.paused = {table.name: table.copy() for table in tables}, True
        self.time.begin_a_home(last_write)
        self.undo_ends = {}
        self.node.stop()
        self.node = LocalNode(tempfile.mkdtemp(dir=self.folder), self.clock)
        restored = self.node.call(routes.RESTORE, disk.BackupRef(destination))
        overdue = sum(len(table.expired(self.time.now)) + len(table.over_cap(self.time.now)) for table in tables)
        same("rows overdue", restored.rows_overdue, overdue)
        self.sweep(short_slices=False)
        if resume:
            self.pause_or_resume(None)
        self.reached["restores"] += 1

    @precondition(lambda self: len(self.audited) != self.compacted_at)
    @rule()
    def compact(self):
        self.compacted_at = len(self.audited)
        self.node.call(routes.COMPACT, disk.Compact())
        self.reached["compactions"] += 1
