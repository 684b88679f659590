"""Read this machine or pasted text, and judge it against measured results.

The report's page does the same in report/static/doctor*.js, and one set of tests holds the two to the same answers.
"""
