"""Usage: transfers.py JOURNAL_MODE [setup]. Moves money between accounts, whose sum stays 0, for good."""

import random
import sqlite3
import sys
import time

from progress import note

ACCOUNTS = 1200

db = sqlite3.connect("bank.db", isolation_level=None)
# With so small a cache, pages reach the disk in the middle of a transaction.
db.executescript(
    f"pragma journal_mode = {sys.argv[1]}; pragma synchronous = off; pragma cache_size = 2; pragma wal_autocheckpoint = 40"
)

if "setup" in sys.argv:
    db.executescript("begin; create table steps (step); insert into steps values (0)")
    db.execute("create table accounts (id integer primary key, balance, padding)")
    db.execute("create index by_balance on accounts (balance)")
    db.executemany("insert into accounts values (?, 0, ?)", ([id, f"{id:900}"] for id in range(ACCOUNTS)))
    db.execute("commit")
    note(0, 0)
    sys.exit()

[(first,)] = db.execute("select step from steps")
note(first, first)
for step in range(first + 1, sys.maxsize):
    random.seed(step)
    amount = random.randrange(1, 1000)
    db.execute("begin")
    for change in [amount, -amount] * 2:
        db.execute("update accounts set balance = balance + ? where id = ?", [change, random.randrange(ACCOUNTS)])
        time.sleep(0.002)
    db.execute("update steps set step = ?", [step])
    db.execute("commit")
    note(first, step)
