"""Step 5: prove what each patch does, and hold it to upstream's standard."""
