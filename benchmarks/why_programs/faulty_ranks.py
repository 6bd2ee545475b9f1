"""DDP training in which one rank hangs or is slow:  faulty_ranks.py FAULT RANK RANKS

Each fault's line is marked with its name. Under torchrun it is a rank; otherwise it forks them.
"""

import itertools
import os
import queue
import re
import signal
import sys
import tempfile
import threading
import time

import torch
import torch._dynamo  # An optimiser imports it, and once is quicker than once a rank.
import torch.distributed as dist
from torch import nn

FAULT, FAULTY_RANK, RANKS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
HANGS_AT, DELAY_S = 20, 0.04
rank = step = 0


def now(fault):
    is_due = fault.startswith("slow") or step == HANGS_AT
    return fault == FAULT and rank == FAULTY_RANK and is_due


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if now("hang_in_dataset"):
            time.sleep(600)  # hang_in_dataset
        if FAULT == "hang_in_worker" and rank == FAULTY_RANK and index == 4 * HANGS_AT:
            os.read(os.pipe()[0], 1)  # hang_in_worker
        if now("slow_disk") or now("slow_disk_with_buffers") or now("slow_worker"):
            time.sleep(DELAY_S / 4)  # slow_disk slow_disk_with_buffers
        if now("slow_decoding"):
            sum(each * each for each in range(150_000))  # slow_decoding
        return torch.randn(32)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        middle = nn.BatchNorm1d(32) if FAULT.endswith("buffers") else nn.ReLU()
        self.layers = nn.Sequential(nn.Linear(32, 32), middle, nn.Linear(32, 1))

    def forward(self, batch):
        if now("hang_in_forward"):
            any(each < 0 for each in itertools.count())  # hang_in_forward
        if now("slow_forward"):
            torch.ones(1200, 1200) @ torch.ones(1200, 1200)  # slow_forward
        out = self.layers(batch)
        out.register_hook(in_backward)
        return out


def in_backward(gradient):
    if now("hang_in_backward"):
        threading.Event().wait()  # hang_in_backward
    if now("slow_backward"):
        time.sleep(DELAY_S)  # slow_backward


def after_step(model, spare_group):
    if now("hang_on_queue"):
        queue.Queue().get()  # hang_on_queue
    if now("hang_holding_gil"):
        re.match(r"(a+)+b", "a" * 64)  # hang_holding_gil
    if now("hang_in_other_collective"):
        dist.barrier(spare_group)  # hang_in_other_collective
    if now("hang_by_sigstop"):
        os.kill(os.getpid(), signal.SIGSTOP)  # hang_by_sigstop
    if now("hang_in_save"):
        os.mkfifo("pipe")
        torch.save(model.state_dict(), "pipe")  # hang_in_save
    if now("slow_logging") or now("slow_without_ddp"):
        time.sleep(DELAY_S)  # slow_logging slow_without_ddp
    if now("slow_saving"):
        with tempfile.TemporaryFile() as file:
            torch.save(torch.zeros(2**23), file)  # slow_saving


def train(own_rank, store=None):
    global rank, step
    rank = own_rank
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    spare_group, by_hand = dist.new_group(), FAULT.endswith("without_ddp")
    model = Model() if by_hand else nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = torch.utils.data.DataLoader(Samples(), 4, num_workers=int("worker" in FAULT))
    for batch in loader:  # slow_worker
        step += 1
        time.sleep(0.01)  # Stands for the work of a step, without the ranks competing for cores.
        model(batch).square().mean().backward()
        for weight in model.parameters() if by_hand else ():
            dist.all_reduce(weight.grad)
        if now("hang_without_ddp"):
            time.sleep(600)  # hang_without_ddp
        optimizer.step()
        optimizer.zero_grad()
        after_step(model, spare_group)


if "RANK" in os.environ:
    train(int(os.environ["RANK"]))
else:
    store = f"file://{os.path.abspath('store')}"
    torch.multiprocessing.start_processes(train, (store,), RANKS, start_method="fork")
