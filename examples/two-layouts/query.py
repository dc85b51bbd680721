"""Prints the result of a query on the staging database."""

import sqlite3
import sys

for row in sqlite3.connect("staging.db").execute(sys.argv[1]):
    print(*row, sep=" | ")
