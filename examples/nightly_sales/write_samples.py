"""Writes `users.csv`, and gzipped events for 1 to 9 October 2026, into the current directory."""

import gzip
import json
import random
from pathlib import Path

generator = random.Random(0)
users = [f"{user_id},{generator.choice(['de', 'FR', 'NZ', 'US'])}\n" for user_id in range(50)]
Path("users.csv").write_text("id,country\n" + "".join(users))
for day in range(1, 10):
    directory = Path(f"events/2026-10-{day:02}")
    directory.mkdir(parents=True, exist_ok=True)
    with gzip.open(directory / "events.jsonl.gz", "wt") as events:
        for _ in range(500):
            event = {
                "user_id": generator.randrange(55),
                "type": generator.choice(["view", "view", "purchase", "Purchase"]),
                "cents": generator.randrange(-200, 5000),
            }
            print(json.dumps(event), file=events)
        print('{"user_id": 7, "type": "purch', file=events)  # A line that its writer cut short.
