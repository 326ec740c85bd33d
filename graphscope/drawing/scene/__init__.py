"""What a picture shows: its items, groups and folds, and each box's text and size."""
