"""`--notify` for a search: one message, at its end."""

import shlex
import sys
from collections.abc import Callable, Mapping

from azsup.notify.messages import Message
from azsup.notify.notifier import Notifier
from azsup.notify.targets import stored_url
from azsup.runs.searches import SearchFolder
from azsup.runs.snapshot import State
from azsup.sweeps.search.status import current_search


def notify_of_end(
    folder: SearchFolder, environment: Mapping[str, str], then: Callable[[], object]
) -> None:
    """`then` is called as soon as the end has been read, since sending may take a minute."""
    status = current_search(folder)
    then()
    spec, failed = status.search.template, status.state is State.FAILED
    if "ended" not in (spec.policy.notify_on or ["ended"]):
        return
    message = Message(
        f"search {status.name} {status.state}",
        "; ".join(filter(None, [status.reason, status.trials_text])),
        status.best_text,
        f"Its results: azsup status {shlex.quote(status.name)}",
        is_bad=failed,
    )
    notifier = Notifier(environment, lambda problem: print(problem, file=sys.stderr))
    for url in filter(None, map(stored_url, spec.policy.notify_urls)):
        notifier.to_url(url, message)
    if spec.policy.notify:
        facts = {
            "AZSUP_NAME": status.name,
            "AZSUP_DIR": str(folder.path),
            "AZSUP_STATE": status.state.value,
            "AZSUP_EXIT_CODE": str(status.exit_status),
        }
        notifier.to_command(spec.policy.notify, "ended", message, facts, spec.origin.cwd)
    notifier.finish()
