"""Keeps a SQLite file of 12 MB busy with small transactions."""
import os
import random
import sqlite3

db = sqlite3.connect("app.db", isolation_level=None)
db.executescript("pragma journal_mode=wal; create table t(id integer primary key, pad); begin")
db.executemany("insert into t values (null, randomblob(1000))", [()] * 12_000)
db.execute("commit")
open(os.path.expanduser("~/.cache/ready"), "w").close()
while True:
    db.execute("update t set pad = randomblob(1000) where id = ?", [random.randint(1, 12_000)])
