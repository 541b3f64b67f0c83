"""The habits of real hospitals' feeds. Each is a function that plays one part of a story."""

from hospital.habits import admissions, course, departures, identity, infection, results
from hospital.habits.registry import HABITS, Habit

__all__ = ["HABITS", "Habit", "admissions", "course", "departures", "identity", "infection", "results"]
