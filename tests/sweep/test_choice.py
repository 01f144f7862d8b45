"""The rule of section 6.2, on made-up uplifts."""

from datetime import date

import polars as pl
import pytest

from uvr_core.errors import ConfigError, DataError
from uvr_core.evaluation.results import SEGMENTS, Change
from uvr_core.evaluation.sweep import Point, Request, Sweep, covers
from uvr_core.evaluation.sweep_report import sweep_page
from uvr_core.ranker.settings import RankerSettings
from uvr_core.terms import NEW, REC


def swept(*uplifts, bound=0.15):
    """Each is (trials, restaurant reorders, retail reorders), and its trial weight is its position."""
    points = [
        Point(
            setting={"trial_weight": weight},
            uplift=dict.fromkeys(SEGMENTS, Change(relative=new, low=new, high=new, sessions=1)),
            reorder_uplift={"restaurant": restaurant, "retail": retail},
        )
        for weight, (new, restaurant, retail) in enumerate(uplifts, 1)
    ]
    days = dict.fromkeys(("first_day", "last_day"), date(2026, 5, 1))
    return Sweep(country="FIN", reference="production", max_reorder_loss=bound, points=points, **days)


def test_the_largest_trial_uplift_within_the_bound_of_every_domain_wins():
    uplifts = (0.05, 0.1, 0.1), (0.2, -0.15, 0), (0.1, -0.15, -0.1), (0.3, 0, -0.16), (0.4, -0.3, -0.3)
    assert swept(*uplifts).chosen.setting == {"trial_weight": 2}
    assert swept(*uplifts, bound=0).chosen.setting == {"trial_weight": 1}
    assert [point.setting["trial_weight"] for point in swept(*uplifts).frontier] == [5, 4, 2, 1]


def test_a_setting_that_loses_trials_is_no_answer():
    sweep = swept((-0.01, 0.1, 0.1), (0.29, -0.273, 0))
    assert sweep.chosen is None
    assert "No setting keeps the trial MRR of production and loses at most 15%" in sweep_page(sweep)


def test_uplifts_are_ratios_of_mrr():
    ranks = pl.DataFrame(
        {
            "user": [0, 1, 2, 3],
            "type": [NEW, NEW, REC, REC],
            "domain": [0, 1, 0, 1],
            "ranker": [1.0, 0.5, 0.5, 1.0],
            "reference": [0.5, 0.5, 1.0, 1.0],
        }
    ).with_columns(ranker_untried="ranker", reference_untried="reference")
    point = Point.of({}, ranks)
    assert (point.trial_uplift, point.reorder_uplift) == (0.5, {"restaurant": -0.5, "retail": 0})
    with pytest.raises(DataError, match="both trials and reorders"):
        Point.of({}, ranks.head(2))

    ranks = ranks.with_row_index("session")
    production = ranks.select("session", "reference")
    assert covers(production, ranks.drop("reference"))
    assert not covers(production.head(3), ranks.drop("reference"))


def test_the_second_lever_follows_the_loss():
    def grid(has_slates=True, negatives=(), **current):
        asked = Request(trial_weights=[3], negatives=negatives)
        return asked.grid(RankerSettings(trial_weight=3, negatives=10, **current), has_slates)

    assert grid(loss="QuerySoftMax", training_rows="sampled") == [
        {"trial_weight": weight, "negatives": count} for count in (10, 5, 20) for weight in (1, 3)
    ]
    assert [setting["max_pairs"] for setting in grid(loss="PairLogit", negatives=[7])] == [None, None, 7, 7]
    listwise = {"loss": "YetiRankPairwise", "training_rows": "impressed"}
    assert grid(**listwise) == [{"trial_weight": 1}, {"trial_weight": 3}]
    assert "negatives" in grid(has_slates=False, **listwise)[0]
    with pytest.raises(ConfigError, match="samples none"):
        grid(negatives=[7], **listwise)


@pytest.mark.parametrize(
    ("name", "value"),
    [("trial_weights", [0]), ("trial_weights", [float("nan")]), ("negatives", [1] * 51), ("max_reorder_loss", 15)],
)
def test_a_bad_request_names_its_part(name, value):
    with pytest.raises(ConfigError, match=name):
        Request.checked(**{name: value})
