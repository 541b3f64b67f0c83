"""Translators between the engine and the outside. None of them decides risk."""
