"""One model interface over interchangeable scorers.

Each of these modules builds on those before it:

    manifest    what a model says about itself
    scorer      the arithmetic, which `nomogram`, `rules`, `additive`, `onnx` and `recalibrated` supply
    scoring     the rules around the arithmetic: gaps, training ranges and bands
    batch       those rules for arrays, which `columns` reads from what a caller gives
    model       those rules for one patient, whom `given` reads; and `Model` itself
    folder      loading and saving

numpy and ONNX Runtime are imported where they are used: each starts threads, and one nomogram call needs neither.
"""
