"""How a picture looks: its markup, cards, theme and exported file."""
