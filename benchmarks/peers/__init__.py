"""RecTools, which needs older libraries than UVR and so runs in an environment of its own."""
