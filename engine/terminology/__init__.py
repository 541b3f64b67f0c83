"""What can be measured, under which codes, and in which units."""
