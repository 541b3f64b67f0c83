"""How well a model does, and on which patients that is measured."""
