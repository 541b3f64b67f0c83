"""FHIR R4, R4B and R5 JSON in; RiskAssessment out."""

from wardwatch.adapters.fhir.reader import read
from wardwatch.adapters.fhir.risk_assessment import risk_assessment
from wardwatch.adapters.files.report import Received

__all__ = ["Received", "read", "risk_assessment"]
