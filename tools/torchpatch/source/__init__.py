"""Step 2: get the pinned PyTorch, from git, Debian's archive or the official wheel."""
