"""Cases too rare for a short run of the state machine to be sure of meeting."""

import pytest
from harness import YEAR, problems

from node.wire import retention, routes, rows


def test_the_last_row_written_is_the_newest_after_a_restart_with_the_clock_set_back(node, clock):
    node.create_schema("Latest", hash_field="id")
    node.set_retention("Latest", keep_last=1)
    node.put("Latest", {"id": "first"})
    clock.jump(-60)
    node.restart()
    node.put("Latest", {"id": "second"})
    node.sweep()
    assert list(node.query("Latest")) == [{"id": "second"}]


@pytest.mark.parametrize("earlier", [None, "last:1"])
def test_a_merge_keeps_the_last_n_that_its_own_batch_set(node, earlier):
    node.create_schema("Recent", hash_field="id")
    node.put("Recent", {"id": "a"}, ttl=earlier)
    batch = [rows.Mutation("Recent", "put", {"id": id}, ttl="last:2") for id in "abc"]
    node.call(routes.MUTATE_BATCH, rows.MutationBatch([*batch, rows.Mutation("Recent", "update", {"id": "a"})]))
    node.sweep()
    assert [row["id"] for row in node.query("Recent")] == ["a", "c"]


def test_a_byte_cap_leaves_out_rows_that_a_step_back_has_put_over_a_year_ahead(node, clock):
    node.series(ages=[0, 1, 2, 3 * YEAR])
    node.set_retention("Series", max_bytes=140)
    clock.jump(-2 * YEAR)
    node.put("Series", {"host": "b", "time": clock.now})
    assert node.sweep().rows_reaped == 0


def test_a_preview_counts_the_rows_of_a_new_cap_though_the_old_one_takes_as_many_others(node, clock):
    node.series(ages=range(10))
    node.put_many("Series", [{"host": host, "time": clock.now - 100} for host in "bcdefghij"])
    assert node.set_retention("Series", max_bytes=330).impact.rows_over_cap == 9
    preview = node.set_retention("Series", max_bytes=10**9, keep_last=1, dry_run=True)
    assert preview.impact == retention.Impact(rows_covered=19, rows_taken=9, rows_over_cap=9)


def test_a_row_with_an_unreadable_deadline_is_no_longer_counted_once_its_age_has_taken_it(node):
    node.series(ages=[1, 100], until="soon")
    node.set_retention("Series", "1m", expires_field="until", confirm=True)
    assert (node.sweep().rows_reaped, node.policy_status().rows_undated, problems(node)) == (1, 1, [])


def test_the_latest_last_n_of_a_batch_applies_though_its_row_is_already_stored(node):
    node.series()
    first, second, third = ({"host": "a", "time": node.clock.now - age} for age in (3, 2, 1))
    node.put_many("Series", [first, second], ttl="last:3")
    batch = [rows.Mutation("Series", "put", row, ttl=ttl) for row, ttl in ((third, "last:1"), (first, "last:3"))]
    node.call(routes.MUTATE_BATCH, rows.MutationBatch(batch))
    assert node.sweep().rows_reaped == 0


def test_a_partition_that_is_emptied_during_a_reindex_leaves_nothing_in_the_totals(node, monkeypatch):
    node.series(ages=[1], hashes="ab", seen=node.clock.now)
    monkeypatch.setattr("node.retention.long_jobs.LongJobs.reindex", lambda *_: None)
    node.set_retention("Series", "1d", age_from="field:seen")
    node.delete("Series", "b", str(node.clock.now - 1))
    node.tick()
    assert problems(node) == []
