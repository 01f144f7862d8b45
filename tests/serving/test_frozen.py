"""What earlier releases stored still opens, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import pytest

from tests.serving.freeze import freeze
from uvr_core.registry.bundle import Bundle
from uvr_core.serving.ranker import LiveRanker
from uvr_core.serving.store import OnlineStore

RELEASES = {folder.name: folder for folder in sorted(Path(__file__).parent.glob("frozen/*"))}


@pytest.mark.parametrize("release", [*RELEASES, "this one"])
def test_stored_state_gives_the_same_answers(release, request, home, tmp_path):
    folder = RELEASES.get(release, tmp_path / "frozen")
    if release not in RELEASES:
        country = request.getfixturevalue("country")
        freeze(country.days[0], country.bundles["restaurant"], folder)
    home.mkdir()
    shutil.copyfile(folder / "online.sqlite", home / "online.db")
    ranker = LiveRanker(Bundle.open(folder / "bundle"), store=OnlineStore.open(30))
    for frozen in json.loads((folder / "answers.json").read_text()):
        then, today = (
            {store["store_id"]: store["score"] for store in answer["stores"]}
            for answer in (frozen, ranker.rank(**frozen["request"]))
        )
        assert then
        assert today == pytest.approx(then, abs=1e-4)
