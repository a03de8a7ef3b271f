"""Puts a series on a checkout, one commit a change."""
