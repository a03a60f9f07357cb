"""Prints each time, in ms, for which this process has stood still. Shorter ones are the scheduler's."""
import time

last = time.monotonic()
while True:
    time.sleep(0.001)
    now = time.monotonic()
    if now - last > 0.02:
        print((now - last) * 1000, flush=True)
    last = now
