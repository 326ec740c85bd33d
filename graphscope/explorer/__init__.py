"""The explorer: its notebook widget, its standalone page, and the answers that both show."""
