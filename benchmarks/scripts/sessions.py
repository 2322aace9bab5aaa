"""An app that keeps sessions, through any installed lastdb's client or through redis-py.

Its arguments are `lastdb HOME SCHEMA` or `redis SOCKET`. For each line `read N` or `write N` it makes that many calls,
and then prints a line.
"""

import json
import random
import sys

if __name__ == "__main__":
    if sys.argv[1] == "redis":
        from redis import Redis

        db = Redis(unix_socket_path=sys.argv[2])
        read, write = lambda key: json.loads(db.get(key)), lambda row: db.set(row["host"], json.dumps(row), ex=3600)
    else:
        from node.client import Client

        db, schema = Client(sys.argv[2]), sys.argv[3]
        read, write = lambda key: db.get(schema, key), lambda row: db.put(schema, row, ttl="1h")

    rng, keys = random.Random(0), []
    for work, calls in map(str.split, sys.stdin):
        for _ in range(int(calls)):
            if work == "write":
                keys.append(rng.randbytes(16).hex())
                write({"host": keys[-1], "user": len(keys), "token": rng.randbytes(48).hex()})
            elif read(key := rng.choice(keys))["host"] != key:
                sys.exit("A read gave another key's row.")
        print(flush=True)
