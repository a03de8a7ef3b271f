"""Step 3: put the series on a checkout, one commit a change."""
