"""HL7 v2 results and admissions in; acknowledgements out."""

from wardwatch.adapters.hl7v2.reader import read

__all__ = ["read"]
