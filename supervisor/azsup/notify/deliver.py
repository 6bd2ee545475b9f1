"""Sends one message through Apprise, in a short-lived process: it is large, and slow to load.

The URL comes on standard input with the message, where `ps` does not show it.
"""

import json
import sys


def deliver(url: str, title: str, body: str, is_bad: bool) -> bool:
    import apprise

    service = apprise.Apprise(url)
    kind = apprise.NotifyType.FAILURE if is_bad else apprise.NotifyType.INFO
    return bool(service.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT))


if __name__ == "__main__":
    try:
        sent = deliver(**json.load(sys.stdin))
    except Exception as error:  # Its message might hold the URL.
        sys.exit(f"Apprise failed with {type(error).__name__}")
    sys.exit(not sent)
