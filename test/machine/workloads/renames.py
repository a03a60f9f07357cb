"""Usage: renames.py [setup]. Moves files between folders, and renames those, for good. No file comes or goes."""

import glob
import os
import random
import sys
import time

from progress import note

FILES = 40
FOLDERS = 4

if "setup" in sys.argv:
    for number in range(FILES):
        os.makedirs(f"folder-{number % FOLDERS}.0", exist_ok=True)
        with open(f"folder-{number % FOLDERS}.0/{number}", "w") as file:
            file.write(str(number))
    open("step-0", "w").close()
    note(0, 0)
    sys.exit()

folders = sorted(glob.glob("folder-*"))
homes = {name: index for index, folder in enumerate(folders) for name in sorted(os.listdir(folder))}
first = int(glob.glob("step-*")[0].removeprefix("step-"))
note(first, first)
for step in range(first + 1, sys.maxsize):
    random.seed(step)
    for name in random.sample(list(homes), 10):
        to = random.randrange(FOLDERS)
        os.rename(f"{folders[homes[name]]}/{name}", f"{folders[to]}/{name}")
        homes[name] = to
        time.sleep(0.001)
    if step % 20 == 0:
        os.rename(folders[to], f"folder-{to}.{step}")
        folders[to] = f"folder-{to}.{step}"
    os.rename(f"step-{step - 1}", f"step-{step}")
    note(first, step)
