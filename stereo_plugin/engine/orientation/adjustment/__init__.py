"""Block adjustment of given cameras. Start at `stage`."""
