"""Step 6: carry work back to the patch files, to another release, and to upstream."""
