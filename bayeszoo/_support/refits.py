"""Many independent refits, spread over forks of this process, or wherever joblib sends them."""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import joblib
import numpy as np
from joblib.parallel import LokyBackend, get_active_backend
from threadpoolctl import threadpool_limits

from bayeszoo._support.forking import Progress, can_fork_any_code, map_forked
from bayeszoo._support.refitter import Refitter
from bayeszoo._support.runtime import Runtime, on_one_thread


def run_all[T, R](
    work: Callable[[T], R],
    tasks: Sequence[T],
    runtime: Runtime,
    title: str,
    refitter: Refitter | None = None,
) -> list[R]:
    """Run tasks on `cores` processes, or without it wherever `joblib.parallel_config` says.

    Their fits share graphs, and start from whatever has led the `refitter`.
    """
    follow: Callable[..., R] = (refitter or Refitter()).follow
    refit = partial(follow, work)
    parallel = joblib.Parallel(runtime.cores)
    workers = joblib.effective_n_jobs(parallel.n_jobs)
    if workers > 1:
        refit = partial(on_one_thread, refit)
        # A fork has the imports and the graphs, on which a new process would spend seconds.
        if len(tasks) > 1 and _is_backend_left_open() and can_fork_any_code():
            return _in_forks(refit, tasks, Runtime(workers, runtime.progress), title)
    results: list[R] = []
    with parallel, runtime.bar(title, len(tasks)) as bar:
        # In waves, because not every backend can yield results as they come.
        for start in range(0, len(tasks), wave := 4 * workers):
            results += parallel(joblib.delayed(refit)(task) for task in tasks[start : start + wave])
            bar.update(len(results) - start)
    return results


def on_all_cores(runtime: Runtime) -> Runtime:
    """For a long run, unless `cores` or `joblib.parallel_config` says where it should go."""
    is_chosen = get_active_backend()[1] is not None or not _is_backend_left_open()
    return runtime if is_chosen else Runtime(runtime.threads, runtime.progress)


def spawn_seeds(seed: int, count: int) -> list[int]:
    """A seed for each task, so that no result depends on where its task ran."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def _is_backend_left_open() -> bool:
    """joblib follows a preference only if no backend was chosen."""
    usual, preferred = (get_active_backend(prefer)[0] for prefer in (None, "threads"))
    return isinstance(usual, LokyBackend) and not isinstance(preferred, LokyBackend)


def _in_forks[T, R](
    refit: Callable[[T], R], tasks: Sequence[T], runtime: Runtime, title: str
) -> list[R]:
    def counted(task: T, done: Progress) -> R:
        result = refit(task)
        done(1)
        return result

    # The forks inherit these, so that other libraries too keep to one core in each.
    with threadpool_limits(1), joblib.parallel_config("sequential"), warnings.catch_warnings():
        warnings.showwarning = _print_warning
        return map_forked(counted, tasks, runtime, title, len(tasks))


def _print_warning(
    message: Any, category: Any, filename: str, lineno: int, file: Any = None, line: Any = None
) -> None:
    """A fork's copy of whatever collects warnings would end with it, unread."""
    text = warnings.formatwarning(message, category, filename, lineno, line)
    print(text, end="", file=file or sys.__stderr__, flush=True)
