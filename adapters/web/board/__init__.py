"""The ward board: pages for people."""
