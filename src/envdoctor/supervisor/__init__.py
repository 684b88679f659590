"""The program that runs commands inside an environment, on either engine.

It reads requests as lines of JSON on stdin and replies on stdout. When stdin closes, as it does when envdoctor is
killed, it kills everything that it started. In a container it has only the standard library.
"""
