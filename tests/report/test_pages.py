import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markupsafe import Markup

from tests.report.runs import domain, report
from uvr_core.evaluation.charts import MAX_POINTS, Axis, concentration_chart, line_chart
from uvr_core.evaluation.overview import CountryRow, fleet_overview
from uvr_core.evaluation.report import Spread
from uvr_core.evaluation.results import Decision, DomainEvaluation, Evaluation


def words(page):
    return Markup(page.split("</head>")[1].replace("<td", " <td")).striptags().replace("\N{MINUS SIGN}", "-")


def test_the_report_opens_with_each_decision_and_its_reason(tmp_path):
    domains = [domain(warnings=["reorders fell"]), domain("retail", blocks=["too few trials"])]
    opening = words(report(tmp_path, domains)).split("on the test days")[0]
    assert "Restaurant passed Promoted as version 3" in opening
    assert "lower bound of 0.240, against the benchmark's 0.100. Warning: reorders fell" in opening
    assert "Retail blocked Blocked: too few trials" in opening
    assert "Trial MRR 0.250 +25.0% vs production -1.2% vs champion" in opening
    assert "Reorder MRR 0.450 -10.0% vs production" in opening


@pytest.mark.parametrize(
    "evidence",
    [
        "0.180 0.170 to 0.190",
        "-1.2% -3.0% to +0.6%",
        "With day-old histories \N{EN DASH} 0.240 0.230 to 0.250 0.420",
        "never saw 3.4% of the candidates",
        "logit 70.0% distance 30.0%",
        "benchmark 100.0% 0.00 ranker 50.0% 0.62",
        "extract 2.5 s train 10.0 min",
        "train 2026-01-30 2026-02-26 28",
        "orders: 7 rows were repeated",
    ],
)
def test_the_report_gives_the_evidence(tmp_path, evidence):
    assert evidence in words(report(tmp_path, [domain()]))


def test_without_production_ranks_uplift_is_over_the_benchmark(tmp_path):
    assert "Trial MRR 0.250 +150.0% vs benchmark" in words(report(tmp_path, [domain(production=False)]))


def test_a_run_that_measured_nothing_still_says_why(tmp_path):
    untrained = DomainEvaluation(domain="retail", decision=Decision(blocks=["nothing to learn"], warnings=[]))
    untested = domain().model_copy(update={"mrr": {}, "mrr_by_history_lag": {}, "exposure": {"ranker": [0, 0]}})
    untested.ranker.validation_curve, untested.ranker.importance = [], {}
    page = report(tmp_path, [untested, untrained], curves=[{"epoch": 1, "loss": math.nan, "mrr_new": None}])
    assert "Blocked: nothing to learn" in words(page)
    assert words(page).count("Nothing was measured") == 3
    assert not re.search(r"\b(nan|None)\b", page)


def test_the_overview_puts_trouble_first_and_gives_each_uplift():
    page = words(
        fleet_overview(
            [
                CountryRow("FIN", "promoted", "", Evaluation(domains=[domain()])),
                CountryRow("DNK", "blocked", "too few", Evaluation(domains=[domain(blocks=["x"], production=False)])),
                CountryRow("SWE", "failed", "orders.csv has no lat", None),
            ]
        )
    )
    assert "Needs attention SWE failed orders.csv has no lat DNK blocked too few" in page
    assert "FIN promoted Classifier -10.0% +10.0% +4.3% passed Ranker +25.0% -10.0% +0.0%" in page
    assert "DNK blocked Classifier +80.0%† +37.5%† +46.0%† blocked" in page


@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_an_axis_encloses_its_values_with_a_few_ticks(values):
    axis = Axis.around(values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= axis.place(value, 0, 100) <= 100 for value in values)


def test_a_long_line_is_thinned_and_keeps_its_ends():
    points = line_chart({"loss": list(range(5000))}).lines["loss"]
    assert len(points) <= MAX_POINTS + 1
    assert (points[0], points[-1]) == ((1, 0), (5000, 4999))


def test_concentration_of_exposure_by_hand():
    counts = [3, 1, 0, 0]
    assert concentration_chart({"a": counts}).lines["a"] == [(0, 0), (25, 75), (50, 100), (75, 100), (100, 100)]
    # The 16 ordered pairs differ by 20 in all, and the mean is 1: Gini is 20 / (2 * 16 * 1).
    assert Spread.of(counts) == Spread(reached=0.5, gini=0.625)
