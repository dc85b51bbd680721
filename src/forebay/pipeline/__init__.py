"""The order of steps: find, land, judge, load, verify, publish."""
