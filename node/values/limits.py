"""Every bound that the node enforces. docs/limits.md lists them."""

from node.errors import Invalid, TooLarge

REQUEST_BYTES = 64 * 1024 * 1024
REQUEST_VALUES = 2_000_000
LINES_BYTES = 25 * 1024 * 1024
ROW_BYTES = 1024 * 1024
KEY_BYTES = 1024
NAME_CHARS = 200
NOTE_CHARS = 1_000
BATCH_ROWS = 10_000
IMPORT_ROWS = 65_536
ROWS_OF_ONE_TIME = 10_000_000
JSON_DEPTH = 64
SCHEMAS = 10_000
SCHEMA_FIELDS = 2_000
NAMED_PARTITIONS = 10_000
PARTITION_LIFETIMES = 100
URL_BYTES = 32 * 1024
SETTINGS_FILE_BYTES = 16 * 1024 * 1024

PAGE_ROWS = 1_000
BULK_PAGE_ROWS = 10_000
STATS_GROUPS = 250_000
ERASE_BATCH_KEYS = 64
BACKLOG_ROWS = 10_000

AUDIT_DAYS = 90
AUDIT_ENTRIES = 1_000_000
HEALTH_ROWS = 250_000
AUDIT_PAGE_ENTRIES = 50_000


def request_too_large() -> TooLarge:
    return TooLarge(
        f"A request holds at most {REQUEST_BYTES >> 20} MB and {REQUEST_VALUES} JSON values.",
        "Send it in parts.",
    )


def row_too_deep() -> Invalid:
    return Invalid(f"A row may be nested at most {JSON_DEPTH} deep.", "Flatten it.", code="too_deep")
