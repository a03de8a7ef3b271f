"""Step 4: turn a patched tree into a wheel."""
