"""Parse a file without building a market: unpack it, find its header, and type its columns."""
