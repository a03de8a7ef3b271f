"""Proves each patch, and compares others' suites before and after the series."""
