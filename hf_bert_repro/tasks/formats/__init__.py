"""What particular tools and people put into files: annotation exports, offsets, marks and our own predictions."""
