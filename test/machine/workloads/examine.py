"""For each line of input, which is a workload's folder, prints as JSON the step that it holds, or how it is torn."""

import contextlib
import glob
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile


def require(holds, fault):
    if not holds:
        raise ValueError(fault)


def bank():
    # To open a database is to recover it, which writes.
    with tempfile.TemporaryDirectory() as copy:
        for name in glob.glob("bank.db*"):
            shutil.copy(name, copy)
        with contextlib.closing(sqlite3.connect(f"{copy}/bank.db")) as db:
            verdict = db.execute("pragma integrity_check(1)").fetchall()
            require(verdict == [("ok",)], f"integrity_check: {verdict}")
            totals = db.execute("select count(*), sum(balance) from accounts").fetchone()
            require(totals == (1200, 0), f"accounts and their sum: {totals}")
            return db.execute("select step from steps").fetchone()[0]


def git(*args):
    result = subprocess.run(["git", "--git-dir=.git", *args], capture_output=True, text=True)
    require(result.returncode == 0, f"git {args[0]}: {result.stdout}{result.stderr}")
    return result.stdout


def repository():
    git("fsck", "--no-dangling")
    return int(git("log", "-1", "--format=%s"))


def renamed():
    files, steps = glob.glob("folder-*/*"), glob.glob("step-*")
    names = sorted(int(os.path.basename(path)) for path in files)
    require(names == list(range(40)) and len(steps) == 1, f"{len(files)} files, and {steps}")
    for path in files:
        require(read(path) == os.path.basename(path), f"{path} has another's bytes")
    return int(steps[0].removeprefix("step-"))


def read(path):
    with open(path) as file:
        return file.read()


for line in sys.stdin:
    try:
        os.chdir(line.rstrip("\n"))
        step = {"journal": bank, "wal": bank, "git": repository, "renames": renamed}[os.path.basename(os.getcwd())]()
        noted = int(read("progress").split()[2])
        require(noted <= step <= noted + 1, f"step {step} beside the note of step {noted}")
        print(json.dumps({"step": step}), flush=True)
    except (ValueError, OSError, sqlite3.Error) as error:
        print(json.dumps({"fault": str(error)}), flush=True)
