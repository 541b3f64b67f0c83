"""When a patient's assessments should call someone. Nothing here keeps state or reads a clock.

`course` turns a chart and its assessments into observations. `step` says what one observation does to the patient's
alert. `review` plays the observations since the last alert through `step`, so whatever is undone in the chart is undone
in the alerts.
"""

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.course import Course
from wardwatch.engine.alerts.policy import RULES_VERSION, AlertPolicy
from wardwatch.engine.alerts.review import review

__all__ = ["RULES_VERSION", "Alert", "AlertPolicy", "Course", "review"]
