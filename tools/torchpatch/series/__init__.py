"""Reads pins, series and patches. Nothing else reads a trailer."""
