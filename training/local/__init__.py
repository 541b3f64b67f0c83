"""`wardwatch validate` and `wardwatch recalibrate`: how a model does on a site's own patients."""
