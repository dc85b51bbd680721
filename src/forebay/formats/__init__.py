"""Bytes to rows with line numbers."""
