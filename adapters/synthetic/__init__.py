"""Made-up patients, for the demo."""
