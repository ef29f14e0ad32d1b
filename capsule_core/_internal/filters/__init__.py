"""Users' own rules for output: `filters.json` in the state folder and a project's `.capsule-filters.json`."""
