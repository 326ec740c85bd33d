"""What the rules and the reports both need to know about a recording."""
