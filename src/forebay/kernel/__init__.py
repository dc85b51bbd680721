"""Frames in, frames out, no I/O."""
