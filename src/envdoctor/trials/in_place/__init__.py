"""Run a command in the user's own folder and environment, with a few edits, and change neither."""
