"""Refit schedules whose cost grows with the logarithm of a long history."""


def list_growing_blocks(start: int, stop: int, min_length: int, growth: float) -> list[slice]:
    """Cover the rows from ``start`` to ``stop`` with consecutive blocks.

    A block has ``min_length`` rows, or ``growth`` times the number of earlier rows if that is
    more. No boundary depends on ``stop``, so the last block can extend past it.
    """
    blocks = []
    while start < stop:
        blocks.append(slice(start, start := start + max(min_length, int(growth * start))))
    return blocks
