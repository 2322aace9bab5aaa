import time
from contextlib import closing
from itertools import count

from harness import LocalNode, problems
from killing import is_killed_at

from node.system.clock import Clock


def test_a_restore_killed_at_any_step_is_whole_or_can_be_run_again(real, folder, tmp_path):
    client, samples = real.client, [{"time": int(time.time()), "v": 1}]
    client.create_schema("S", hash_field="host", time_field="time")
    client.import_rows("S", [{"host": "a", "time": 1_400_000_000 + n} for n in range(100)])
    client.put_samples("S", "raw", samples)
    client.set_retention("S", "1d", confirm=True)
    real.home.config.write_text(settings := f'[backup]\ndestination = "{folder}"\n')
    real.run("backup", "create")

    outcomes = set()
    for step in count():
        was_killed = is_killed_at(step, home := tmp_path / f"home-{step}", "backup", "restore", folder)
        node = LocalNode(home, Clock())
        with closing(node.runtime):
            node.tick()
            node.self_check.backups.wait()
            outcomes.add((was_killed, is_restored := node.runtime.user_hash == client.user_hash))
            if not is_restored:
                assert (problems(node), list(home.glob("data/chunks/*"))) == ([], [])
                node.cli("backup", "restore", folder)
            node.tick()
            assert (node.stored("S"), list(node.samples("S", "raw")), problems(node)) == (101, samples, [])
            assert (node.home.config.read_text(), node.status().local_retention.paused) == (settings, True)
        if not was_killed:
            break
    assert outcomes == {(True, False), (True, True), (False, True)}
