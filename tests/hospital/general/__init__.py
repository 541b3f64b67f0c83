"""A synthetic general ward, which a live ward watches with its default model and cohort.

`chart` has NEWS2 and the critical limits, and `truth` the rules for alerts. `patients` makes up the values, and
`flowsheets` words them. A `story` plays the `habits` that `plot` deals to it, and `check` compares.
"""
