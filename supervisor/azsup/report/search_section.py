"""How a search stands: its best point, which parameters matter, and how to repeat the best."""

from azsup.report.markup import Html, table, tag
from azsup.runs.secrets import mask_values
from azsup.sweeps.search.status import SearchStatus


def search_section(search: SearchStatus) -> Html:
    facts = [
        [label.capitalize(), tag("code", text) if label == "to repeat it" else text]
        for label, text in search.facts()
        if label not in ("importance", "in Optuna")
    ]
    best, shares = search.progress.best, search.progress.importances
    point, space = mask_values(best.point) if best else {}, mask_values(search.search.space)
    rows = [
        [key, space[key], point.get(key, ""), _importance(shares.get(key))]
        for key in shares or space
    ]
    return tag(
        "section",
        tag("h2", f"Search {search.name} ", tag("span", search.state, class_=search.state.value)),
        table([], facts),
        table(["Parameter", "Searched", "Best", "Importance" if shares else ""], rows),
    )


def _importance(share: float | None) -> str:
    if share is None:
        return ""
    return tag("span", tag("meter", value=f"{share:.3f}"), f" {share:.0%}")
