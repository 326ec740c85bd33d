"""How a Fix is shown: its figures before and after, its search, and the overview of both."""
