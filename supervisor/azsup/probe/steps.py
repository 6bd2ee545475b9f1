"""Follows a PyTorch training loop, and tells the probe's other modules what it is doing.

A *step* is one turn of the loop. It has any number of batches and backward passes, and at most
one update by each optimiser: a GAN's two are one step. One that a `GradScaler` skips counts too,
as it does in the script's own count.

Nothing is reported from inside `torch.compile`, a CUDA graph's capture or a DataLoader's worker.
"""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from typing import Any, Callable

from . import hooks, process

before_batch = hooks.Callbacks()  # (iterator): a DataLoader is asked for a batch.
after_batch = hooks.Callbacks()  # (iterator, batch): the batch is None if it had no more.
before_backward = hooks.Callbacks()  # (loss): without a GradScaler's factor; None if no one number.
after_backward = hooks.Callbacks()  # (loss)
before_update = hooks.Callbacks()  # (optimizer): its gradients are ready, and may be changed.
after_update = hooks.Callbacks()  # (optimizer)
skipped_update = (
    hooks.Callbacks()
)  # (optimizer): in place of those two, on a GradScaler's overflow.
# (): once after each step, as the next begins, so schedulers and averages have had their turn.
boundary = hooks.Callbacks()

number = 0  # Of the latest step that has reached an update. The first is 1.
device: Any = None  # The GPU that the first optimiser's parameters are on, if any.
torch: Any = None
is_compiling: Callable[[], bool] = bool


class _Loop:
    thread = threading.main_thread().ident
    updated: set[int] = set()  # noqa: RUF012 - the optimisers that have had their turn in this step
    expected: set[int] = set()  # noqa: RUF012 - those of the step before
    boundary_due = False
    update: Any = None  # The frame of the outermost `Optimizer.step` in progress.
    update_begun = False
    updates = 0
    in_batch = in_backward = False
    scaled: tuple[Any, Any] | None = None  # A GradScaler's latest result (weakly), and its input.


def attach(library: Any) -> None:
    global torch, is_compiling
    torch = library
    compiler = getattr(torch, "compiler", None)
    is_compiling = getattr(compiler, "is_compiling", None) or torch._utils.is_compiling
    optimizer = sys.modules["torch.optim.optimizer"]
    optimizer.register_optimizer_step_pre_hook(_enter_update)
    optimizer.register_optimizer_step_post_hook(_leave_update)
    hooks.wrap(optimizer.Optimizer, "__init__", after=_note_optimizer)
    _replace(torch.autograd, "backward", _backward)
    _replace(torch.Tensor, "backward", _backward)  # Before a `__torch_function__` mode takes over.
    _replace(torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", _next_batch)
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    _replace(scaler, "scale", _scale)
    _replace(scaler, "step", _scaler_step)


def turn() -> int:
    """How many optimisers have had their turn in this step."""
    return len(_Loop.updated)


def is_loop() -> bool:
    """Whether the caller is the training loop itself, and may be watched."""
    return not is_compiling() and threading.get_ident() == _Loop.thread and not _is_hidden()


def _is_hidden() -> bool:
    cuda = torch.cuda
    return process.is_worker() or bool(cuda.is_initialized() and cuda.is_current_stream_capturing())


def _replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        if is_compiling() or _is_hidden():
            return original(*args, **kwargs)
        return replacement(original, *args, **kwargs)

    setattr(owner, name, watched)


def _next_batch(original: Any, iterator: Any) -> Any:
    # The loop does not wait for a thread that fetches ahead, and a data set may hold a loader.
    if _Loop.in_batch or threading.get_ident() != _Loop.thread:
        return original(iterator)
    _pass_boundary()
    before_batch(iterator)
    _Loop.in_batch, batch = True, None
    try:
        batch = original(iterator)
        return batch
    finally:
        _Loop.in_batch = False
        after_batch(iterator, batch)


def _backward(original: Any, *args: Any, **kwargs: Any) -> Any:
    if _Loop.in_backward:  # One calls the other, and checkpointing runs passes inside the pass.
        return original(*args, **kwargs)
    loss = _loss_of(args[0] if args else kwargs.get("tensors"))
    _pass_boundary()
    before_backward(loss)
    _Loop.in_backward = True
    try:
        result = original(*args, **kwargs)
    finally:
        _Loop.in_backward = False
    after_backward(loss)
    return result


@hooks.guarded
def _loss_of(tensor: Any) -> Any:
    scaled, _Loop.scaled = _Loop.scaled, None
    if scaled is not None:
        # Anything else was computed from the scaled loss, and its own scale is unknown.
        tensor = scaled[1] if scaled[0]() is tensor else None
    return tensor.detach() if isinstance(tensor, torch.Tensor) and tensor.numel() == 1 else None


def _scale(original: Any, scaler: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(scaler, *args, **kwargs)
    if args and result is not args[0] and isinstance(result, torch.Tensor):
        _Loop.scaled = weakref.ref(result), args[0]
    return result


def _scaler_step(original: Any, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    updates = _Loop.updates
    result = original(scaler, optimizer, *args, **kwargs)
    if _Loop.updates == updates:
        _count(optimizer)
        skipped_update(optimizer)
    return result


def _enter_update(optimizer: Any, args: Any, kwargs: Any) -> Any:
    if is_compiling():
        return None
    return _enter(sys._getframe(1), optimizer, args, kwargs)


@hooks.guarded
def _enter(frame: Any, optimizer: Any, args: Any, kwargs: Any) -> Any:
    # A subclass calls `super().step()`, and a wrapper its inner optimiser's. The frame tells those
    # from a step that raised, which calls no hook on its way out.
    if _is_hidden() or _is_below(frame, _Loop.update):
        return None
    _Loop.update, _Loop.update_begun = frame, False
    closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
    if not callable(closure):
        _begin_update(optimizer)
        return None

    # Lightning and L-BFGS compute the gradients inside the step.
    def closure_then_update() -> Any:
        loss = closure()
        if not _Loop.update_begun:
            _begin_update(optimizer)
        return loss

    if "closure" in kwargs:
        return args, {**kwargs, "closure": closure_then_update}
    return (args[0], closure_then_update, *args[2:]), kwargs


def _is_below(frame: Any, outer: Any) -> bool:
    while outer is not None and frame is not None:
        if frame is outer:
            return True
        frame = frame.f_back
    return False


def _begin_update(optimizer: Any) -> None:
    _Loop.update_begun = True
    _count(optimizer)
    before_update(optimizer)


def _leave_update(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not is_compiling() and sys._getframe(1) is _Loop.update:
        if not _Loop.update_begun:
            _begin_update(optimizer)
        _Loop.update = None
        after_update(optimizer)


def _count(optimizer: Any) -> None:
    global number
    if not _Loop.updates:
        _find_device(optimizer)
    _Loop.updates += 1
    _Loop.thread = threading.get_ident()
    if id(optimizer) in _Loop.updated or not _Loop.updated:
        if _Loop.boundary_due:
            _Loop.boundary_due = False
            boundary()
        if _Loop.updated:
            _Loop.expected = _Loop.updated
        number = (number or _steps_restored(optimizer) or 0) + 1
        _Loop.updated, _Loop.boundary_due = set(), True
    _Loop.updated.add(id(optimizer))


@hooks.guarded
def _find_device(optimizer: Any) -> None:
    global device
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    device = next((each.device for each in parameters if each.is_cuda), None)


@hooks.guarded
def _steps_restored(optimizer: Any) -> int:
    """Adam and its kin count their steps, so a script that has loaded one goes on from there."""
    step = next(iter(optimizer.state.values()), {}).get("step", 0)
    return 0 if getattr(step, "is_cuda", False) else int(step)


def _pass_boundary() -> None:
    mid_update = _Loop.update is not None and _Loop.update_begun
    if _Loop.boundary_due and _Loop.updated >= _Loop.expected and not mid_update:
        _Loop.boundary_due = False
        boundary()


def _note_optimizer(_: None, optimizer: Any, *args: Any, **kwargs: Any) -> None:
    """One that is made between steps begins a new stage of training, and so a new step."""
    if _Loop.updated and _Loop.update is None:
        _Loop.expected = set()
        _pass_boundary()
        _Loop.updated = set()
    _Loop.expected.add(id(optimizer))
