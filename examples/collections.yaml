collections: {enabled: true}
# A sixth of the demo's sessions open a collection, so the gate needs more test days than for the rankers.
windows: {test_days: 14}
