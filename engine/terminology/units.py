"""What is known of units beyond each input's own conversions."""

from wardwatch.engine.terminology.spellings import fold as fold

# The canonical unit of cell counts.
CELL_COUNT = "10*9/L"
# These are mostly slips: mL for µL, or a power of ten that was lost. Each has its factor to `CELL_COUNT`.
DOUBTFUL_CELLS = {f"10*{power}/ml": 10.0 ** (power - 6) for power in range(6)}
DOUBTFUL_CELLS |= {f"10*{power}/l": 10.0 ** (power - 9) for power in range(6)}
