"""What each schema takes on disk, and which ones keep growing."""

import io
import random

import pytest
from harness import DAY, HOUR, MINUTE, START_SECS
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console

from lastdb_cli.render.dashboard import Dashboard
from node.values.units import format_size


def noise(size):
    """Text that compression can at best halve."""
    return random.randbytes(size // 2).hex()


def dashboard(node, title):
    console = Console(file=io.StringIO(), width=80, height=24)
    console.print(Dashboard(node.status(), fit=True))
    return [line for line in console.file.getvalue().splitlines() if title in line]


def suggested(node):
    return [each.schema for each in node.status().growing]


@pytest.fixture
def mixed(node):
    node.create_schema("Blobs", hash_field="id")
    node.put_many("Blobs", [{"id": n, "data": noise(100_000)} for n in range(15)])
    node.series(ages=range(5000))
    node.set_retention("Series", "1d")
    node.create_schema("Raw", time_field="time")
    node.put_samples("Raw", None, [{"time": START_SECS - hours * HOUR} for hours in range(3)])
    return node


def test_every_interface_gives_the_same_bytes_for_each_schema(mixed):
    sizes = {name: usage.bytes for name, usage in mixed.status().schemas.items()}
    metrics = text_string_to_metric_families(mixed.cli("status", "--prometheus").stdout)
    (family,) = (family for family in metrics if family.name == "lastdb_schema_bytes")
    assert {sample.labels["schema"]: sample.value for sample in family.samples} == sizes
    assert sizes.keys() == {"Blobs", "Series", "Raw"}
    piped, listed = (mixed.cli(*command).stdout.splitlines() for command in (["status"], ["schema", "list"]))
    for name, size in sizes.items():
        assert mixed.schema(name).bytes == size
        assert any(f" {name}: " in line and f" bytes={size}" in line for line in piped)
        assert any(line.startswith(name) and line.endswith(format_size(size)) for line in listed)


def test_a_schemas_bytes_are_about_what_erasing_it_frees(mixed):
    def used():
        mixed.cli("compact")
        disk = mixed.status().disk
        return disk.live_bytes + disk.chunk_bytes

    for name in ("Blobs", "Series", "Raw"):
        before, size = used(), mixed.schema(name).bytes
        mixed.cli("schema", "truncate", name, "--yes")
        mixed.tick()
        assert before - used() == pytest.approx(size, rel=0.25, abs=2 * 8192), name
        assert mixed.schema(name).bytes == 0


def test_the_dashboard_ranks_by_bytes_and_not_by_rows(mixed, clock):
    for title in ("Largest", "24h gain"):
        (line,) = dashboard(mixed, title)
        assert line.index("Blobs") < line.index("Series")
    mixed.tick()
    clock.advance(DAY + 1)
    before = mixed.schema("Blobs").bytes
    mixed.put("Blobs", {"id": "one more", "data": noise(50_000)})
    assert dashboard(mixed, "24h gain") == [f"24h gain +{format_size(mixed.schema('Blobs').bytes - before)} Blobs"]


@pytest.mark.parametrize(("every", "times"), [(MINUTE, 4), (HOUR, 5), (DAY, 8)])
def test_a_lifetime_is_suggested_only_while_a_schema_keeps_growing(node, clock, every, times):
    node.series("Imported", ages=range(1000))
    node.create_schema("Rewritten", hash_field="id")
    for number in range(times):
        clock.advance(every)
        node.series("Many", ages=range(20))
        node.series("Large", ages=[0], data=noise(50_000))
        node.put("Rewritten", {"id": "a", "data": noise(1000 * number)})
        node.tick()
    assert suggested(node) == ["Large", "Many"]
    assert dashboard(node, "keeps growing")[0].startswith("Large ")
    node.set_retention("Large", "30d")
    assert suggested(node) == ["Many"]
    clock.advance(DAY + 1)
    assert suggested(node) == []


@pytest.mark.parametrize("us", [0, 1, 2])
def test_a_new_schema_is_noticed_within_minutes(node, clock, us):
    node.series()
    for _ in range(4):
        node.series(ages=range(60))
        clock.advance(MINUTE)
        node.tick()
    clock.advance(us=us)
    assert suggested(node) == ["Series"]


def test_a_schema_does_not_inherit_the_history_of_one_that_had_its_name(node, clock):
    node.series(ages=range(100))
    node.tick()
    clock.advance(2 * DAY)
    node.cli("schema", "drop", "Series", "--yes")
    node.series(ages=[1])
    usage = node.status().schemas["Series"]
    assert (usage.rows_gained, usage.bytes_gained) == (1, usage.bytes)
