"""From a cohort to the table that a model is fitted on."""
