"""Setting, clearing and showing policies."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from msgspec import structs

from node import activity
from node.archive import files as archive_files
from node.errors import Conflict, DiskFull, Invalid, command, quoted
from node.retention import cadence, confirmation, policy
from node.retention.clock_guard import ClockReading
from node.retention.report import Reporter
from node.runtime import Node, View
from node.stats import chain
from node.store import (
    DamagedBlock,
    Reading,
    Rules,
    Scenario,
    Schema,
    Writing,
)
from node.values.policy import Settings
from node.wire import retention as wire
from node.wire.base import Nothing
from node.wire.retention import Confirmation, PolicyChange
from node.wire.schemas import SchemaRef

T = TypeVar("T")

NOT_RUNNING = "no node is running, so nothing is erased until `lastdb node start` or `lastdb sweep`"


def sweep_blocked(view: View, tx: Reading, schema: Schema | None) -> str | None:
    block = cadence.blocked(view.state, cadence.node_paused(tx), schema)
    if block and block is not cadence.UNDO_WINDOW:  # a reply has a field of its own for that
        return f"nothing is erased while {block.sentence}"
    return None if view.daemon else NOT_RUNNING


def count_rows(view: View, preview: Callable[[Reading], T]) -> T:
    """Run a preview, which may scan whole schemas. It may be cut short and run again."""
    with activity.track("Counting rows"):
        return view.store.long_read(preview)


def commit_change(node: Node, schemas: list[Schema], work: Callable[[Writing], None]) -> None:
    """Store a change of policies or pins, all or nothing. Reads obey it at once, even if rows need indexing for it."""

    def change(tx: Writing) -> None:
        work(tx)
        for schema in schemas:
            tx.begin_reindex(tx.reload(schema), node.guard.now_us())

    node.long_jobs.empty_inbox_of(schema.label for schema in schemas)
    node.store.write(change)
    for schema in schemas:
        node.state.wake(schema.id, node.guard.now_us())


def _change(
    node: Node, action: str, wanted: dict[str, Callable[[Schema], Settings | None]], given: Confirmation
) -> list[PolicyChange]:
    with node.store.reading() as tx:
        schemas = [tx.schema(name) for name in wanted]
    if len({schema.id for schema in schemas}) < len(schemas):
        raise Invalid("Two of the names mean the same schema.", "List each schema once.")
    with node.state.standing_back(schema.id for schema in schemas), node.control:
        with node.store.reading() as tx:
            schemas = [tx.reload(schema) for schema in schemas]
            after = {schema.id: make(schema) for schema, make in zip(schemas, wanted.values(), strict=True)}
            for schema in schemas:
                chain.check(tx, schema, after)
                if (wanted_policy := after[schema.id]) and wanted_policy.archive:
                    node.home.check_destination(wanted_policy.archive)
        changes = count_rows(
            node,
            lambda tx: [
                _preview(tx, tx.reload(schema), after[schema.id], node.guard.read(), always=action != "apply")
                for schema in schemas
            ],
        )
        real = [(s, c) for s, c in zip(schemas, changes, strict=True) if c.before != c.after or s.policy_error]
        confirmation.require(given, {c.schema: c.impact for c in changes}, changes=[change for _, change in real])

        def work(tx: Writing) -> None:
            now_us = node.guard.now_us()
            for schema, change in real:
                tx.save_policy(schema, change.after, now_us)
                before = "unreadable" if schema.policy_error else change.before and change.before.stored()
                tx.record_change(now_us, schema.label, action, before, change.after and change.after.stored())
                if change.impact.rows_taken and not given.confirm_expire_existing:
                    node.state.undo_windows.open(tx, schema, change.after, _undo_command(schema), now_us)
            if action == "accept":
                tx.update_schema(schemas[0], proposal_open=False)

        if not given.dry_run:
            for schema, change in real:
                archive = change.after and change.after.archive
                if archive and archive != (change.before and change.before.archive):
                    archive_files.make_folder(schema, archive)
            commit_change(node, schemas, work)
            windows = node.state.undo_windows
            for schema, change in zip(schemas, changes, strict=True):
                if given.confirm_expire_existing:
                    windows.close(schema)
                elif (window := windows.get(schema.id)) and change.after in (None, window.old_policy):
                    windows.undone(schema, _undo_command(schema))
                change.undo = windows.shown(schema, node.guard.read())
    for schema in () if given.dry_run else schemas:
        try:
            with suppress(DiskFull):  # the change stands, and the self-check finishes the index once there is room
                node.long_jobs.reindex(schema)
        except DamagedBlock as error:
            error.message += f" The change stands, but {schema.label} is not swept until that block is gone."
            raise
    return changes


def _undo_command(schema: Schema) -> str:
    return command("schema-retention", "undo", "--schema", schema.label)


def _policy_before_slip(node: Node, schema: Schema) -> Settings | None:
    window = node.state.undo_windows.get(schema.id)
    if window is None or _undo_command(schema) not in window.commands:
        raise Conflict(
            f"{schema.label} has no unconfirmed change of policy that is still waiting for the sweep.",
            f"Find the earlier policy with `{command('audit', '--changes', '--schema', schema.label)}`, and set it.",
            code="nothing_to_undo",
        )
    return window.old_policy


def _preview(tx: Reading, schema: Schema, after: Settings | None, clock: ClockReading, *, always: bool) -> PolicyChange:
    impact = wire.Impact()
    if (always and after) or after != schema.policy:
        rules = Rules(schema.layout, after, schema.pins)
        if after:
            policy.check(tx, schema, after)
            policy.check_rows(tx, schema, rules)
        impact = confirmation.of_change(
            clock, lambda at_us: tx.impact(schema, Scenario(schema.rules, at_us), Scenario(rules, at_us))
        )
    return PolicyChange(schema.label, schema.policy, after, impact)


def retention(node: Node, request: wire.Retention) -> wire.RetentionReply:
    if request.action == "get":
        return get(node, SchemaRef(request.schema))
    if request.only and request.action != "clear":
        raise Invalid("`only` goes with the action clear.", "Leave it out.")

    def make(schema: Schema) -> Settings | None:
        if request.action == "undo":
            return _policy_before_slip(node, schema)
        if request.action == "clear":
            base = policy.stored_policy(schema) if request.only else None
            return policy.without(schema, base or Settings(), request.only) if request.only else None
        change = request if request.action == "set" else schema.proposal
        if change is None:
            raise Conflict(
                f"No lifetime is proposed for {schema.label}.",
                command("schema-retention", "set", "--schema", schema.label, "--ttl", "30d"),
                code="no_proposal",
            )
        return policy.merged(schema, policy.stored_policy(schema), change, all_partitions=request.all_partitions)

    given = Confirmation(
        confirm_expire_existing=request.confirm_expire_existing, ask=request.ask, dry_run=request.dry_run
    )
    (change,) = _change(node, request.action, {request.schema: make}, given)
    reply = _reply(node, change.schema, preview=change if request.dry_run else None)
    return structs.replace(reply, previous_policy=change.before, impact=change.impact, dry_run=request.dry_run)


def get(view: View, request: SchemaRef) -> wire.RetentionReply:
    return _reply(view, request.schema, preview=None)


def _reply(view: View, name: str, *, preview: PolicyChange | None) -> wire.RetentionReply:
    with view.store.reading() as tx:
        schema = tx.schema(name)
        reporter = Reporter(tx, view.state, view.guard, view.config)
        shown = reporter.view(schema, preview.after if preview else schema.policy)
        return wire.RetentionReply(**structs.asdict(shown), sweep_blocked=sweep_blocked(view, tx, schema))


def list_all(view: View, request: Nothing) -> wire.Policies:
    with view.store.reading() as tx:
        reporter = Reporter(tx, view.state, view.guard, view.config)
        views = [reporter.view(schema, schema.policy) for schema in tx.schemas_with_retention()]
        return wire.Policies(views, cadence.node_paused(tx))


def apply(node: Node, request: wire.Apply) -> wire.Applied:
    def replacing(settings: Settings) -> Callable[[Schema], Settings]:
        def make(schema: Schema) -> Settings:
            try:
                return policy.merged(schema, None, settings)
            except Invalid as error:
                raise Invalid(f"{quoted(schema.label)}: {error.message}", error.hint) from None

        return make

    changes = _change(node, "apply", {name: replacing(each) for name, each in request.policies.items()}, request)
    unchanged = [change.schema for change in changes if change.before == change.after]
    return wire.Applied([change for change in changes if change.before != change.after], unchanged, request.dry_run)
