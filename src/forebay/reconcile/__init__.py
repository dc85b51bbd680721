"""Comparing two sets of rows."""
