"""How assessments are shown, the same in every output."""
