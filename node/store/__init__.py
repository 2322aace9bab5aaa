"""The store: one SQLite file, behind read and write transactions. Other packages import only what is named here."""

from node.store.catalog.archives import Receipt
from node.store.catalog.audit import SWEEP, USER, AuditPage
from node.store.catalog.chunk_index import ChunkFile
from node.store.catalog.pins import Pin, PinTarget
from node.store.catalog.schemas import Schema, SchemaRecord
from node.store.engine.migrations import current_format
from node.store.engine.open_files import snapshot_problems
from node.store.engine.reader import needs_migration
from node.store.engine.session import Event
from node.store.engine.space import MARGIN_BYTES
from node.store.expiry.preview import Impact, Scenario
from node.store.expiry.rules import Rules, natural_age
from node.store.expiry.selection import SweepPlace
from node.store.rows import keys
from node.store.rows.appending import NewRows
from node.store.rows.blocks import DamagedBlock
from node.store.rows.column_text import pick
from node.store.rows.columns import is_one_text
from node.store.rows.erase import Due
from node.store.rows.erasings import Erasing
from node.store.rows.groups import RowGroup
from node.store.rows.keys import Position
from node.store.rows.listing import RowList
from node.store.rows.reads import Address, PartitionSummary, Row, Span
from node.store.rows.writes import PLAIN, RowOptions, RowWriter, check_depth
from node.store.store import Store, StoreReader, open_snapshot
from node.store.transactions import Reading, Writing
