from datetime import date, datetime
from zoneinfo import ZoneInfo

import h3.api.basic_int as h3
import numpy as np
import pytest

from uvr_core.cells import cells_at
from uvr_core.clock import HOUR, SECOND, Clock
from uvr_core.data.opening_hours import open_spans
from uvr_core.geo import distance_km, unit_vectors
from uvr_core.sequences.events import parent_cells


@pytest.mark.parametrize("zone", ["Europe/Helsinki", "Asia/Kathmandu", "America/Santiago"])
def test_the_calendar_agrees_with_the_standard_library(zone):
    seconds = np.random.default_rng(0).integers(1_590_000_000, 1_650_000_000, 3000)
    local = [datetime.fromtimestamp(second, ZoneInfo(zone)) for second in seconds.tolist()]
    calendar = Clock(zone).calendar(seconds * SECOND)
    assert calendar.day.tolist() == [t.toordinal() for t in local]
    assert calendar.week.tolist() == [t.isocalendar().week for t in local]
    assert calendar.minute_of_week.tolist() == [t.weekday() * 1440 + t.hour * 60 + t.minute for t in local]
    assert 53 in calendar.week


def test_the_day_that_clocks_go_forward_has_23_hours():
    clock = Clock("Europe/Helsinki")
    assert clock.midnight(date(2026, 3, 30)) - clock.midnight(date(2026, 3, 29)) == 23 * HOUR


def test_a_degree_of_latitude_is_111_km():
    south, north = unit_vectors(np.array([60.0, 61.0]), np.array([25.0, 25.0]))
    assert distance_km(south, north) == pytest.approx(111.195, abs=1e-3)


def test_parent_cells_agree_with_h3():
    cells = cells_at(*np.random.default_rng(0).uniform(-80, 80, (2, 200)))
    for resolution in (5, 7, 8):
        assert parent_cells(cells, resolution).tolist() == [h3.cell_to_parent(c, resolution) for c in cells.tolist()]


def test_opening_hours_run_past_midnight_and_past_sunday():
    assert open_spans("Su 20:00-02:00; Mo 01:00-03:00") == ((0, 180), (6 * 1440 + 1200, 7 * 1440))
    assert open_spans("10:00-11:00; Tu-Su off") == ((600, 660),)
    with pytest.raises(ValueError, match="span of hours"):
        open_spans("sunrise-sunset")
