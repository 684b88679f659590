"""Find the causes between a good and a bad state. Start reading at find.py."""
