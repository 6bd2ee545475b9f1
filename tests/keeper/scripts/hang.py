"""Trains a little, and then hangs in the way that its argument names."""

import sys
import threading
import time

mode, start = sys.argv[1], time.time()
for step in range(1, 9):
    print(f"step {step}/100 loss={3 - step / 10:.2f}")
    time.sleep(0.05)

CHATTER = {
    "same_line": lambda: "WARNING: still waiting for the other node\n",
    "stamped_line": lambda: f"INFO {time.strftime('%m-%d %H:%M:%S')} [pool.py:40] no free block\n",
    "frozen_bar": lambda: (
        f"\r  8%|▊         | 8/100 [00:{time.time() - start:02.0f}<00:23,  4.00it/s, loss=2.2]"
    ),
}
if mode == "crash_thread":
    threading.Thread(target=time.sleep, args=(600,)).start()
    raise ValueError("batch has 3 channels, expected 1")
for _ in range(2000):
    print(CHATTER[mode](), end="", file=sys.stderr, flush=True)
    time.sleep(0.3)
