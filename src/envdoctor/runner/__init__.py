"""From cells to stored results: schedule, measure, bisect, replay, merge."""
