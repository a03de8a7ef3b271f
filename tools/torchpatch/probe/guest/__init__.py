"""Runs in the interpreter being probed, which may be Python 3.9 and has none of the tool."""
