"""Sends patches upstream with ghstack."""
