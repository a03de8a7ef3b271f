"""What a patch author does with a checkout: export, rebase and status."""
