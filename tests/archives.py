"""Reading an archive as a user would."""

import gzip

from harness import json_lines

from node.destinations import open_destination
from node.system.environment import s3_variables


def archive_files(place):
    """The rows of each file, under its path in the archive."""
    if str(place).startswith("s3://"):
        import obstore

        store = open_destination(place, s3_variables())._store
        packed = {each["path"]: obstore.get(store, each["path"]).bytes() for each in obstore.list(store).collect()}
    else:
        packed = {str(path.relative_to(place)): path.read_bytes() for path in place.rglob("*.gz")}
    return {path: json_lines(gzip.decompress(content)) for path, content in sorted(packed.items())}


def archived(place):
    return in_order(row for rows in archive_files(place).values() for row in rows)


def exported(node, schema="Series"):
    return in_order(json_lines(node.cli("export", "--schema", schema, "--include-expired").stdout))


def in_order(rows):
    return sorted(rows, key=lambda row: (str(row["_key"]), row["_written_at"]))
