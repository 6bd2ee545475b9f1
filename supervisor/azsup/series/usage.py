"""A run's use of the machine as series, under the names that `usage_log.figures` gives."""

from azsup.runs.folder import RunFolder
from azsup.runs.usage_log import stored_figures
from azsup.series.cache import Cache
from azsup.series.history import History


def usage_history(folder: RunFolder) -> History:
    cache = Cache(folder, "usage")
    return History(lambda: [folder.usage_file], flatten=stored_figures, cache=cache)
