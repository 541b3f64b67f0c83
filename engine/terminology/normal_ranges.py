"""The normal ranges of the built-in labs and vital signs."""

from wardwatch.engine.terminology.analytes import ANALYTES

NORMAL_RANGES = {name: analyte.normal for name, analyte in ANALYTES.items() if analyte.normal}
