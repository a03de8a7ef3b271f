"""Gets a pinned release."""
