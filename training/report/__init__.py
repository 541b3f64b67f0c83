"""The HTML report and the card."""
