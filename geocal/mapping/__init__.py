"""From a window of readings to a map. Nothing here touches a file, a clock or the network."""
