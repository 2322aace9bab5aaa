"""Taking, listing, verifying and restoring backups."""

from node.backup import create, manifest, restore, schedule, verify
from node.destinations import Destination, open_destination
from node.errors import Invalid
from node.runtime import Node, View
from node.system import encryption, environment
from node.wire import disk as wire


def _destination(view: View, request: wire.BackupPlace) -> Destination:
    if request.destination is not None:
        return open_destination(request.destination, request.aws)
    if view.config.backup is None:
        raise Invalid(
            f"No destination was given, and the node has read no [backup] table from {view.home.config}.",
            "Give a folder or s3://bucket/prefix. After a change to config.toml: lastdb node restart",
        )
    return open_destination(view.config.backup.destination, environment.s3_variables())


def _identities(request: wire.BackupRef) -> encryption.Identities:
    return {} if request.identity is None else encryption.identities(request.identity)


def create_backup(node: Node, request: wire.CreateBackup) -> wire.BackupCreated:
    destination, settings = _destination(node, request), node.config.backup
    keep = request.keep or (settings.keep if settings and request.destination is None else None)
    # An owner who has named a recipient means no backup to be readable, wherever it goes.
    recipient = settings.recipient if settings else None
    if request.recipient is not None:
        recipient = encryption.public_key(request.recipient)
    made, removed = create.create(node, destination, keep, recipient)
    schedule.note_success(node, destination.address)
    return wire.BackupCreated(made.info, removed)


def list_backups(view: View, request: wire.BackupRef) -> wire.Backups:
    listing = manifest.list_backups(_destination(view, request))
    return wire.Backups([each.info for each in listing.complete], listing.cut_short + listing.unreadable)


def verify_backups(view: View, request: wire.BackupRef) -> wire.BackupsVerified:
    destination, identities = _destination(view, request), _identities(request)
    reply = wire.BackupsVerified({}, [])
    for each in manifest.choose(destination, request.id):
        try:
            identity = verify.identity_for(each, identities) if identities else None
        except Invalid as error:  # it may be older than a change of key, so the others are still checked
            reply.problems[each.id] = [error.message]
            continue
        reply.problems[each.id] = verify.problems(destination, each, identity)
        if each.recipient and not identity:
            reply.checksums_only.append(each.id)
    reply.ok = not any(reply.problems.values())
    return reply


def restore_backup(node: Node, request: wire.BackupRef) -> wire.Restored:
    return restore.restore(node, _destination(node, request), request.id, _identities(request))
