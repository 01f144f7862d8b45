"""Nothing from a session's future reaches its scores, and nothing from after `as_of` reaches a run."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.pipeline.country import QUICK, extracted, orders_only, read_tables, trained, write_tables
from uvr_core.data.sessions import all_sessions, purchase_sessions
from uvr_core.errors import BundleError
from uvr_core.stages.evaluate import evaluate
from uvr_core.stages.score import score_sessions
from uvr_core.stages.slates import read_rows

AS_OF = date(2026, 5, 20)
DAY = date(2026, 5, 22)
HELSINKI = ZoneInfo("Europe/Helsinki")


@pytest.fixture(scope="module", params=["logged", "orders only"])
def tables(request, tiny):
    return read_tables(tiny) if request.param == "logged" else orders_only(read_tables(tiny))


@pytest.fixture(scope="module")
def run(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return trained(write_tables(folder / "data", tables), folder, as_of=AS_OF)


def before(tables, instant, keep=None):
    """Deletes everything at or after `instant`, but the request of the session `keep`."""
    keep = pl.lit(keep, pl.String)
    kept = {"stores": tables["stores"].filter(pl.col("valid_from").dt.epoch() < instant)}
    kept["orders"] = tables["orders"].filter(
        (pl.col("ordered_at").dt.epoch() < instant) | pl.col("order_id").eq_missing(keep)
    )
    if "sessions" in tables:
        wanted = (pl.col("started_at").dt.epoch() < instant) | pl.col("session_id").eq_missing(keep)
        kept["sessions"] = tables["sessions"].filter(wanted)
        kept["slates"] = tables["slates"].join(kept["sessions"], on="session_id", how="semi")
    return kept


def rewritten_from(tables, instant):
    """Gives everything at or after `instant` another outcome, and every store another future."""
    stores, orders = tables["stores"], tables["orders"]
    ids = stores.unique("store_id").sort("store_id").with_columns(other=pl.col("store_id").reverse().over("domain"))
    swap = pl.col("store_id").replace(ids["store_id"], ids["other"])
    late = pl.col("ordered_at").dt.epoch() >= instant
    moved = (
        stores.sort("valid_from")
        .unique("store_id", keep="last")
        .with_columns(valid_from=pl.lit(instant).cast(stores["valid_from"].dtype), rating=1.0, lat=pl.col("lat") + 0.01)
    )
    changed = tables | {
        "stores": pl.concat([before(tables, instant)["stores"], moved], how="vertical_relaxed"),
        "orders": orders.with_columns(
            pl.when(late).then(swap).otherwise("store_id"), pl.col("basket_value") * (1 + 9 * late.cast(int))
        ),
    }
    if "sessions" in tables:
        later = tables["sessions"].filter(pl.col("started_at").dt.epoch() >= instant)["session_id"].implode()
        outcomes = pl.col("production_rank", "impressed", "clicked", "added_to_basket", "purchased")
        reversal = pl.when(pl.col("session_id").is_in(later)).then(outcomes.reverse().over("session_id"))
        changed["slates"] = tables["slates"].with_columns(reversal.otherwise(outcomes))
        changed["orders"] = changed["orders"].with_columns(session_id=pl.when(~late).then("session_id"))
    return changed


def scores(run, tables, folder, settings=QUICK):
    extract = extracted(write_tables(folder / "data", tables), folder / "extract", settings, DAY + timedelta(1))
    frames = score_sessions(extract.logs, extract.config, run.bundles, DAY, DAY + timedelta(1))
    return extract.logs, pl.concat(frames).sort("session_id", "store_id")


@pytest.mark.parametrize("spoil", ["deleted", "rewritten"])
def test_a_sessions_outcome_and_future_leave_its_scores_unchanged(run, tables, tmp_path, spoil):
    logs, whole = scores(run, tables, tmp_path / "whole")
    # A user's second session of the day, so that the first is history and must still count.
    of_day = purchase_sessions(logs).filter(day=DAY.toordinal())
    session = of_day.filter(~pl.col("user").is_first_distinct()).row(0, named=True)
    instant, session_id = session["time"], session["session_id"]
    spoilt = before(tables, instant, session_id) if spoil == "deleted" else rewritten_from(tables, instant)
    if spoil == "deleted" and "slates" in tables:
        own = pl.col("session_id") == session_id
        flags = pl.col("impressed", "clicked", "added_to_basket", "purchased") & ~own
        spoilt["slates"] = spoilt["slates"].with_columns(flags, production_rank=pl.when(~own).then("production_rank"))

    _, found = scores(run, spoilt, tmp_path / "spoilt")

    earlier = all_sessions(logs).filter(pl.col("time") <= instant).select("session_id")
    expected = whole.join(earlier, on="session_id", how="semi", maintain_order="left")
    assert session_id in expected["session_id"]
    assert_frame_equal(found.join(earlier, on="session_id", how="semi", maintain_order="left"), expected, abs_tol=1e-5)
    assert not found.equals(whole)


def test_a_purchase_just_before_a_session_does_change_its_scores(run, tables, tmp_path):
    logs, whole = scores(run, tables, tmp_path / "whole")
    session = purchase_sessions(logs).filter(day=DAY.toordinal()).row(-1, named=True)
    extra = (
        tables["orders"]
        .head(1)
        .with_columns(
            order_id=pl.lit("extra"),
            user_id=pl.lit(logs.users["user_id"][session["user"]]),
            ordered_at=pl.lit(session["time"] - 1).cast(tables["orders"]["ordered_at"].dtype),
        )
    )
    _, found = scores(run, tables | {"orders": pl.concat([tables["orders"], extra])}, tmp_path / "more")
    own, expected = (frame.filter(session_id=session["session_id"])["score"] for frame in (found, whole))
    assert (own - expected).abs().max() > 1e-3


def test_rows_after_as_of_change_nothing_and_a_seed_gives_one_model(run, tables, tmp_path):
    midnight = int(datetime.combine(AS_OF, datetime.min.time(), HELSINKI).timestamp() * 1e6)
    again = trained(write_tables(tmp_path / "data", before(tables, midnight)), tmp_path, as_of=AS_OF)
    assert again.extract.logs.manifest.digest == run.extract.logs.manifest.digest
    assert_frame_equal(*(read_rows(each.slates, "retail", "train") for each in (run, again)), check_exact=True)
    assert evaluate(again.extract, again.rankers, {}) == evaluate(run.extract, run.rankers, {})


def test_a_bundle_is_never_scored_on_days_that_it_learnt_from(run):
    through = run.bundles["retail"].manifest.trained_through
    assert through == run.extract.windows.test_start - timedelta(1)
    with pytest.raises(BundleError, match=f"through {through}"):
        next(score_sessions(run.extract.logs, run.extract.config, run.bundles, through, AS_OF))


def test_every_logit_that_the_ranker_learns_from_is_out_of_sample(tiny, tmp_path):
    """With other outcomes from the training window's first day on, that day's logits stay as they were."""
    tables = read_tables(tiny)
    settings = QUICK | {"ranker": QUICK["ranker"] | {"negatives": 1000, "base_width": 0}}
    first = trained(tiny, tmp_path / "first", settings, AS_OF)
    start = first.extract.windows.train_start
    session = purchase_sessions(first.extract.logs).filter(day=start.toordinal()).row(0, named=True)
    data = write_tables(tmp_path / "data", rewritten_from(tables, session["time"]))
    second = trained(data, tmp_path / "second", settings, AS_OF)
    domain = first.extract.windows.domains[session["domain"]]
    logits = [read_rows(r.slates, domain, "train").filter(session=session["session"]) for r in (first, second)]
    assert len(logits[0]) > 1
    assert_frame_equal(*(rows.select("logit_normalised") for rows in logits), abs_tol=1e-5)
