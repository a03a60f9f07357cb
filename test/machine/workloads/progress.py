"""What each workload tells of itself, in the file `progress` of its folder. commits.sh writes the same."""

import os
import time

RUN = time.time_ns()


def note(first, step):
    """Call it after `step` is done. `first` is the step that this run found."""
    with open("progress.draft", "w") as draft:
        draft.write(f"{RUN} {first} {step} {time.time_ns() // 1_000_000}\n")
    os.rename("progress.draft", "progress")
