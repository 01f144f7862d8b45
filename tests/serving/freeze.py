"""Freezes a bundle and an online store, with their answers, for every later release to reproduce.

python -m tests.serving.freeze tests/serving/frozen/<release>
python -m tests.serving.freeze tests/serving/frozen/<release>-collections
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from shutil import copytree

from tests.serving.harness import extracted, trained
from uvr_core.features.market import Markets
from uvr_core.registry.bundle import Bundle
from uvr_core.serving.messages import EventsRequest
from uvr_core.serving.ranker import LiveRanker
from uvr_core.serving.snapshot import Head, Snapshot, histories_of, user_key
from uvr_core.serving.sqlite_backend import SqliteBackend
from uvr_core.serving.store import OnlineStore, now
from uvr_core.simulator.simulate import simulate
from uvr_core.stages.collections import train_collections
from uvr_core.stages.rankers import bundle_folder


def freeze(source, bundle, out, **asked):
    """Three simulated users: one as logged, one with live events, and one who was deleted."""
    logs, manifest = source.logs, source.logs.manifest
    orders = logs.orders.unique("user", keep="last", maintain_order=True).tail(3).to_dicts()
    users = [{"user_id": logs.users["user_id"][o["user"]], "lat": o["lat"], "lon": o["lon"]} for o in orders]
    keys = {user_key(user["user_id"]) for user in users}
    head = Head(**manifest.model_dump(), published_at=now(), anonymous_user_ids=[])
    snapshot = Snapshot(head, Markets(logs, source.config.delivery_radius_km).on(head.as_of))
    copytree(bundle.folder, out / "bundle")

    with tempfile.TemporaryDirectory() as scratch:
        store = OnlineStore(SqliteBackend(Path(scratch, "online.db"), 30))
        store.publish(snapshot, (history for history in histories_of(logs) if history[0] in keys))
        noon = f"{head.as_of}T12:00:00"
        order = {"type": "purchase", "id": "1", "store_id": snapshot.store_ids[0], "basket_value": 20}
        events = EventsRequest(
            country=head.country, events=[users[1] | order | {"time": noon, "session_started_at": noon}]
        )
        store.add(head.country, events.by_user(head.timezone))
        store.delete_user(head.country, users[2]["user_id"])
        requests = [user | {"time": f"{head.as_of}T18:00:00"} | asked for user in users]
        ranker = LiveRanker(bundle, store=store)
        answers = [{"request": request, "stores": ranker.rank(**request)["stores"]} for request in requests]
        (out / "answers.json").write_text(json.dumps(answers, indent=1))
        with closing(sqlite3.connect(Path(scratch, "online.db"))) as db:
            db.execute("VACUUM INTO ?", [str(out / "online.sqlite")])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        simulate(work, "FIN", "tiny")
        out, folder = Path(sys.argv[1]), Path(work, "trained")
        source = extracted(work, Path(work, "extract"))
        if out.name.endswith("collections"):
            train_collections(source, folder)
            tag = source.logs.stores["tags"].explode().mode().min()
            freeze(source, Bundle.open(bundle_folder(folder, "collections")), out, domain="restaurant", tag=tag)
        else:
            freeze(source, trained(source, folder)["restaurant"], out)
