"""One module for each outside service. Each lists what it offers in `FEEDS`."""
