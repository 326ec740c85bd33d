"""What graphscope knows of each tool and backend, as records."""
