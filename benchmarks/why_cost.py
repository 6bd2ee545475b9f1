"""What `azsup why` costs: a keeper's sample, and explaining a week-long run.

python benchmarks/why_cost.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from azsup.hardware import processes
from azsup.insight.why import explain
from azsup.keeper.telemetry.usage import Sampler
from azsup.launch.plans import plan_command
from azsup.launch.requests import wait_for
from azsup.launch.starting import start_run
from azsup.runs import files
from azsup.runs.spec import Policy

WEEK_OF_SAMPLES = 7 * 86400 // 10
# Just busy enough for each process to count as active in every sample.
WORKER = """
import sys, threading, time
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
print(flush=True)
while True:
    until = time.process_time() + 0.012
    while time.process_time() < until:
        pass
    time.sleep(0.4)
"""


def sample_ms(count, threads):
    """The median CPU time of a sample, and the last record."""
    command = [sys.executable, "-S", "-c", WORKER, str(threads)]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
    try:
        for worker in workers:
            worker.stdout.readline()
        sampler, costs = Sampler({}, None), []
        for _ in range(15):
            time.sleep(0.5)  # A keeper's caches are cold too.
            tree = [processes.look(worker.pid) for worker in workers]
            before = time.process_time()
            record = vars(sampler.sample(tree))
            costs.append(1e3 * (time.process_time() - before))
        return statistics.median(costs), record
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()


def explain_ms(record):
    status = wait_for(start_run(plan_command(["true"], Policy())), lambda status: False)
    for at in range(WEEK_OF_SAMPLES):
        phases = {"play": at % 7, "train": 9 - at % 7, "save": 1}
        facts = {"time": time.time() + 10 * at, "attempt": 1, "state": "running"}
        files.append(status.folder.usage_file, record | facts | {"phase_seconds": phases})
    before = time.process_time()
    explain(status)
    return 1e3 * (time.process_time() - before), files.size(status.folder.usage_file)


if __name__ == "__main__":
    for count, threads in ((1, 1), (3, 4), (16, 8)):
        cost, record = sample_ms(count, threads)
        print(f"a sample of {count} processes of {threads} threads: {cost:.2f} ms of CPU")
    with tempfile.TemporaryDirectory() as home:
        os.environ["AZSUP_HOME"] = home
        cost, size = explain_ms(record)
    print(f"explaining a week of the last ({size / 1e6:.0f} MB): {cost:.0f} ms of CPU")
