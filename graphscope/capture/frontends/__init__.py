"""Says which functions of each tool are recorded, and as what."""
