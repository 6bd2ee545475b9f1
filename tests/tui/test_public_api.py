"""The dashboard keeps to Textual's public API, which a minor release may not break."""

import ast
import importlib
from pathlib import Path

from textual.app import App
from textual.screen import ModalScreen

import azsup.tui


def test_no_private_name_of_textual_is_imported_used_or_overridden():
    theirs = {*dir(App()), *dir(ModalScreen())}
    private = {name for name in theirs if name.startswith("_") and not name.startswith("__")}
    root = Path(azsup.tui.__file__).parent
    for path in root.rglob("*.py"):
        module = ".".join(("azsup.tui", *path.relative_to(root).with_suffix("").parts))
        names = vars(importlib.import_module(module.removesuffix(".__init__")))
        tree = ast.parse(path.read_text())
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("textual"):
                assert "._" not in node.module and all(a.name[0] != "_" for a in node.names), path
        for node in tree.body:
            bases = names[node.name].__mro__ if isinstance(node, ast.ClassDef) else ()
            if any(base.__module__.startswith("textual") for base in bases):
                used = {
                    getattr(n, "attr", None) or getattr(n, "name", None) for n in ast.walk(node)
                }
                assert not used & private, path
