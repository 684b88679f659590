"""Find the error in a log. Start reading at error_search.py; the other modules each know one kind of program."""
