"""Step 1: read a line's pin, its order file and its patches."""
