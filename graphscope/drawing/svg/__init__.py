"""How a picture looks: its markup, boxes, theme and exported file."""
