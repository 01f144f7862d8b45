"""The loops under the features, which numpy could only do in many passes.

Every `session` array ascends, so a loop takes a session at a time, and needs one scratch row for all of them.
"""

import numpy as np

from uvr_core.compiled import Float32s, Float64s, Int32s, Int64s, Places, compiled
from uvr_core.geo import EARTH_RADIUS_KM

NEARBY_PURCHASES = 16


@compiled
def first_positions(session: Int64s, store: Int32s, among_session: Int64s, among_store: Int32s) -> np.ndarray:
    """For each session and store, its first position among the others, or one past their last."""
    absent = len(among_store)
    found = np.full(len(store), absent)
    if not absent or not len(store):
        return found
    position = np.full(max(store.max(), among_store.max()) + 1, absent)
    other = absent - 1
    for own in range(len(store) - 1, -1, -1):
        while other >= 0 and among_session[other] >= session[own]:
            position[among_store[other]] = other
            other -= 1
        first = position[store[own]]
        if first < absent and among_session[first] == session[own]:
            found[own] = first
    return found


@compiled
def overlaps(
    session: Int64s,
    weight: Float64s,
    start: Int64s,
    end: Int64s,
    target: Int32s,
    strength: Float32s,
    row_session: Int64s,
    row_start: Int64s,
    row_end: Int64s,
    row_target: Int32s,
    row_strength: Float32s,
    targets: int,
) -> np.ndarray:
    """Each event spreads its weight over its links `start:end`. Each row collects over its own, within its session."""
    totals, spread = np.zeros(len(row_session)), np.zeros(targets)
    event = 0
    for row in range(len(row_session)):
        if not row or row_session[row] != row_session[row - 1]:
            spread[:] = 0
            while event < len(session) and session[event] <= row_session[row]:
                if session[event] == row_session[row]:
                    # Unsigned indices spare a test for counting from the end.
                    own = weight[event]
                    for link in range(np.uint64(start[event]), np.uint64(end[event])):
                        spread[np.uint32(target[link])] += own * strength[link]
                event += 1
        for row_link in range(row_start[row], row_end[row]):
            totals[row] += spread[row_target[row_link]] * row_strength[row_link]
    return totals


@compiled
def nearness(past_places: Places, past_offsets: Int64s, session: Int64s, places: Places) -> np.ndarray:
    """For each place, against those of its session's latest purchases, three rows.

    The km to the last, the km to the nearest, and the sum of 1 / (1 + 4 km²). Unknown places do not count.
    """
    table = np.empty((3, len(session)))
    for row in range(len(session)):
        start, end = past_offsets[session[row]], past_offsets[session[row] + 1]
        x, y, z = places[row, 0], places[row, 1], places[row, 2]
        last, least, closeness = np.nan, np.inf, 0.0
        for past in range(max(start, end - NEARBY_PURCHASES), end):
            last = (past_places[past, 0] - x) ** 2 + (past_places[past, 1] - y) ** 2 + (past_places[past, 2] - z) ** 2
            last *= EARTH_RADIUS_KM**2
            if last >= 0:
                least, closeness = min(least, last), closeness + 1 / (1 + 4 * last)
        table[0, row], table[1, row] = np.sqrt(last), np.sqrt(least) if least < np.inf else np.nan
        table[2, row] = closeness
    return table
