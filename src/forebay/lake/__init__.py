"""Zones, the ledger and the Delta table."""
