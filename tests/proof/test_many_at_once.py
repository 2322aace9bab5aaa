"""Many clients and processes on one home: no lost write, no locked database, no second pass."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DAY, ledger, problems, wait_for

from node.client import Client
from node.errors import Conflict, Invalid
from node.wire import disk, routes
from node.wire.base import Key
from node.wire.rows import Expected, Mutation, MutationBatch


def overdue_series(client, rows, **settings):
    client.create_schema("Old", hash_field="host", time_field="time")
    client.set_retention("Old", "1h", **settings)
    start = int(time.time()) - DAY
    assert client.import_rows("Old", [{"host": n % 7, "time": start - n} for n in range(rows)]).imported == rows


def audited(client):
    return sum(entry.keys for entry in ledger(client, "Old"))


def together(real, many, work):
    """Runs `work(client, number)` in `many` threads that start at once, each with its own client."""
    start = threading.Barrier(many)

    def run(number):
        with Client(real.home.path) as client:
            start.wait()
            return work(client, number)

    with ThreadPoolExecutor(many) as pool:
        return list(pool.map(run, range(many)))


def commands(real, *lines):
    """Runs them all at once, and requires each to succeed."""
    processes = [real.spawn(*line, text=True) for line in lines]
    results = [process.communicate() for process in processes]
    assert [(p.args[1:], err) for p, (_, err) in zip(processes, results, strict=True) if p.returncode] == []
    return [out for out, _ in results]


def puts(many):
    return [("put", "--schema", "Live", json.dumps({"id": n})) for n in range(many)]


def increment(client):
    while True:
        seen = client.get("Live", "counter")["n"]
        change = Mutation("Live", "update", {"n": seen + 1}, Key("counter"), expected=Expected("value", "n", seen))
        try:
            return client.call(routes.MUTATE, change)
        except Conflict as error:
            if error.code != "cas_conflict":
                raise


def half_bad_batch(id):
    return MutationBatch([Mutation("Live", "put", {"id": id}), Mutation("Live", "put", {"no": "key"})])


def test_32_clients_lose_nothing_during_a_drain(daemon):
    daemon.client.create_schema("Live", hash_field="id")
    daemon.client.put("Live", {"id": "counter", "n": 0})
    overdue_series(daemon.client, 10_000, batch_size=4, delete_rate=2000)

    def work(client, number):
        for turn in range(4):
            client.put("Live", row := {"id": f"{number}-{turn}"}, durable=turn % 2 == 0)
            assert client.get("Live", row["id"]) == row
            client.put("Old", {"host": number % 7})
            with pytest.raises(Invalid):
                client.call(routes.MUTATE_BATCH, half_bad_batch("never"))
            increment(client)

    together(daemon, 32, work)
    client = daemon.client
    client.clear_retention("Old", "delete-rate")
    assert client.sweep().ok
    assert client.get("Live", "counter")["n"] == 128
    assert (client.count("Live"), client.count("Old", include_expired=True)) == (129, 128)
    assert (audited(client), problems(client)) == (10_000, [])
    assert "ERROR" not in daemon.home.log.read_text()


def test_a_failing_write_takes_nothing_else_in_its_commit_with_it(node):
    node.create_schema("Live", hash_field="id")
    node.put("Live", {"id": "kept"})
    deletes_then_fails = [Mutation("Live", "delete", key_value=Key("kept")), *half_bad_batch("never").mutations]
    batches = [[Mutation("Live", "put", {"id": "a", "new": 1})], deletes_then_fails]
    batches.append([Mutation("Live", "put", {"id": "b"})])
    lock, results = node.runtime.store._writer.lock, []
    with ThreadPoolExecutor(3) as pool, lock:
        for batch in batches:
            results.append(pool.submit(node.call, routes.MUTATE_BATCH, MutationBatch(batch)))
            wait_for(lambda: len(lock.waiting) == len(results))
    assert [type(result.exception()) for result in results] == [type(None), Invalid, type(None)]
    assert list(node.query("Live")) == [{"id": "a", "new": 1}, {"id": "b"}, {"id": "kept"}]
    assert (ledger(node), problems(node)) == ([], [])


def test_of_two_daemons_on_one_home_one_serves_and_the_other_says_why_not(real):
    both = [real.spawn("node", "run", text=True) for _ in range(2)]
    (loser,) = wait_for(lambda: [process for process in both if process.poll() is not None])
    both.remove(loser)
    assert (loser.returncode, "already running" in loser.stderr.read()) == (1, True)
    assert real.client.daemon().pid == both[0].pid
    real.client.create_schema("Live")


def test_two_starts_at_once_leave_one_daemon(real):
    replies = commands(real, *[("node", "start", "--json")] * 2)
    assert {json.loads(reply)["pid"] for reply in replies} == {real.client.daemon().pid}
    real.run("node", "stop")
    assert real.client.daemon() is None
    assert real.home.log.read_text().count("is serving") == 1


def test_commands_race_to_create_one_home(real):
    creates = [("schema", "create", f"S{n % 3}") for n in range(4)]
    commands(real, *creates, ("schema", "list"), ("audit",))
    assert [real.client.schema(f"S{n}").rows for n in range(3)] == [0, 0, 0]


@pytest.mark.parametrize("rival", [("compact",), ("node", "start")], ids=" ".join)
def test_commands_race_each_other_and_a_rival_for_the_home(real, rival):
    real.client.create_schema("Live", hash_field="id")
    overdue_series(real.client, 2000)
    commands(real, ("sweep",), *puts(4), rival, ("sweep",), ("export", "--schema", "Live"))
    assert (real.client.count("Live"), audited(real.client), problems(real.client)) == (4, 2000, [])


def test_reads_without_a_daemon_do_not_get_in_the_way_of_a_compaction(real):
    real.client.create_schema("Live", hash_field="id")
    real.client.put("Live", {"id": "a"})
    for _ in range(3):
        compaction = real.spawn("compact", text=True)
        while compaction.poll() is None:
            assert real.client.get("Live", "a") == {"id": "a"}
        assert compaction.returncode == 0, compaction.stderr.read()


def half_a_write(daemon):
    body = json.dumps({"schema": "Live", "mutation_type": "put", "fields_and_values": {"id": "half"}}).encode()
    connection = daemon.connect()
    # What has arrived is valid JSON, so only its length shows that it is not all there.
    connection.request("POST", routes.MUTATE.path, body, {"content-length": len(body) + 10})
    return connection


def test_clients_that_stall_or_hang_up_hold_up_nobody_and_write_nothing(daemon):
    client = daemon.client
    client.create_schema("Live", hash_field="id")
    client.put_many("Live", [{"id": n, "text": "x" * 100_000} for n in range(20)])
    # More than there are threads: in the body, in the headers, and not reading a large reply.
    stalled = [half_a_write(daemon) for _ in range(40)]
    for _ in range(10):
        stalled += [daemon.connect(), daemon.connect()]
        stalled[-2].sock.sendall(b"POST /api/mutation HTTP/1.1\r\ncontent-le")
        stalled[-1].request("POST", routes.QUERY.path, '{"schema_name": "Live"}')
    client.put("Live", {"id": "during"})
    client.call(routes.COMPACT, disk.Compact())  # which no open read would allow
    for connection in stalled:
        connection.close()
    client.put("Live", {"id": "after"})
    assert daemon.stop() == 0
    assert (client.get("Live", "half"), client.count("Live")) == (None, 22)
    assert "ERROR" not in daemon.home.log.read_text()


def test_a_stalled_client_does_not_hold_up_a_stop_and_is_told_of_it(daemon):
    connection = half_a_write(daemon)
    daemon.client.status()  # by its reply, the daemon has also read what was sent before
    assert daemon.stop() == 0
    reply = connection.getresponse()
    assert reply.status == 503
    assert json.loads(reply.read())["error"] in ("stopping", "disconnected")


def test_writes_and_reads_go_on_through_compactions(daemon):
    daemon.client.create_schema("Live", hash_field="id")
    overdue_series(daemon.client, 5000, delete_rate=5000)
    compacted = threading.Event()

    def work(client, number):
        written = 0
        if number == 0:
            try:
                for _ in range(8):
                    client.call(routes.COMPACT, disk.Compact())
            finally:
                compacted.set()
        while not compacted.is_set():
            client.put("Live", row := {"id": f"{number}-{written}", f"field{written % 50}": 1})
            written += 1
            assert client.get("Live", row["id"]) == row
            assert client.count("Live") >= written
        return written

    assert sum(together(daemon, 8, work)) == daemon.client.count("Live")
    assert daemon.client.sweep().ok
    assert (audited(daemon.client), problems(daemon.client)) == (5000, [])
    assert "ERROR" not in daemon.home.log.read_text()


def test_two_sweeps_at_once_share_one_pass(node, clock):
    node.series(ages=range(DAY, DAY + 500))
    node.set_retention("Series", "1h", confirm=True, delete_rate=100)
    real_wait, clock.wait = clock.wait, lambda stop, seconds: None  # the rate holds the pass until time moves
    with ThreadPoolExecutor(2) as pool:
        sweeps = [pool.submit(node.sweep, "Series") for _ in range(2)]
        try:
            wait_for(lambda: [activity.name for activity in node.activities()] == ["Erasing rows"] * 2)
        finally:
            clock.wait = real_wait
    assert [sweep.result().rows_reaped for sweep in sweeps] == [500, 500]
    status = node.status().local_retention
    assert (status.passes, status.rows_reaped, sum(entry.keys for entry in ledger(node))) == (1, 500, 500)
