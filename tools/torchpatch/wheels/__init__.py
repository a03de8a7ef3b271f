"""Reads, patches, stamps and writes wheels and their manifests."""
