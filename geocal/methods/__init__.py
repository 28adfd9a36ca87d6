"""The two ways of chaining the parts into a map: as published, and the default."""
