"""A seeded, synthetic hospital that knows the truth, and a check that the live ward agrees with it.

Everything in it is made up. A `story` plays a stay and keeps its `truth`, and the speakers `hl7` and `fhir`
put it into messages. The `habits` are the ways in which real feeds differ, and `plot` deals them out to the stories.
`check` sends it all to a ward, and compares.
"""
