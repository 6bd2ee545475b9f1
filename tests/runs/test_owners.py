"""Each field of the snapshot is changed only by the code that `runs/snapshot.py` names for it."""

import ast
import re
from pathlib import Path

import azsup

SOURCE = Path(azsup.__file__).parent
RECORDS = ("snapshot", "attempt", "ending")
CHANGES = {"append", "extend", "remove", "pop", "clear", "update", "setdefault", "insert", "sort"}


def owners():
    found, record, owner = {}, None, None
    for line in (SOURCE / "runs/snapshot.py").read_text().splitlines():
        if match := re.match(r"class (\w+)", line):
            record, owner = match[1].lower(), None
        elif match := re.match(r"    # Owner: (\S+)", line):
            owner = match[1]
        elif record in RECORDS and (match := re.match(r"    (\w+): ", line)):
            found[record, match[1]] = owner
    return found


def changed(tree):
    """Each `snapshot.x = `, `attempt.y[k] = ` or `self._ending.z.append()`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in CHANGES:
            node = node.value
        elif not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            continue
        elif isinstance(node, ast.Subscript):
            node = node.value
        if isinstance(node, ast.Attribute):
            yield ast.unparse(node.value).rpartition(".")[2].lstrip("_"), node.attr


def test_each_fact_has_one_owner_which_alone_changes_it():
    known = owners()
    assert len(known) > 60 and all(owner and (SOURCE / owner).exists() for owner in known.values())
    changes = {
        (str(path.relative_to(SOURCE)), field)
        for path in SOURCE.rglob("*.py")
        for field in changed(ast.parse(path.read_text()))
        if field in known
    }
    assert len(changes) > 50
    strays = {(path, field) for path, field in changes if not path.startswith(known[field])}
    # That builds a snapshot of its own, in place of a damaged one.
    assert sorted(each for each in strays if each[0] != "runs/rebuilding.py") == []
