"""Says what differs between the results of two recordings, and shows them side by side."""
