"""Tools for a course's author: scaffolding, validation and the calibration of budgets."""
