"""Reading a board file of either kind, and writing one."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import webencodings

from azsup.trainer import UserError
from azsup_trainers.common.user_files import first_bytes
from azsup_trainers.sac.pcb.board import Board, Document, Malformed, Poses
from azsup_trainers.sac.pcb.formats.generated import generate
from azsup_trainers.sac.pcb.formats.kicad import KicadDocument
from azsup_trainers.sac.pcb.formats.pcb_format import PcbDocument

MAX_BYTES = 64 * 2**20
_LOSSLESS = "azsup.lossless"


def _pass_through(error: Any) -> tuple[str | bytes, int]:
    """A codec error handler with which damaged text is written back exactly as it was read."""
    by_byte = error.encoding == "utf-8"
    return codecs.lookup_error("surrogateescape" if by_byte else "surrogatepass")(error)


codecs.register_error(_LOSSLESS, _pass_through)


@dataclass(frozen=True)
class BoardFile:
    document: Document
    encoding: str = "utf-8"
    bom: bytes = b""

    @property
    def boards(self) -> list[Board]:
        return self.document.boards

    def content(self, layouts: Sequence[Poses]) -> bytes:
        """Bytes that are not valid text, a BOM and the line ends all come out as they went in."""
        return self.bom + self.document.rewrite(layouts).encode(self.encoding, _LOSSLESS)


def read_boards(path: Path) -> BoardFile:
    """The content decides the format, not the name."""
    content = first_bytes(path, MAX_BYTES + 1, "Give a .pcb or .kicad_pcb file")
    try:
        if len(content) > MAX_BYTES:
            problem = f"the file passes the limit of {MAX_BYTES >> 20} MiB here"
            raise Malformed(
                1 + content.count(b"\n"), f"{problem}. Unfilling zones makes one smaller"
            )
        text, encoding = webencodings.decode(content, "utf-8", _LOSSLESS)
        if not (first := text.lstrip("\ufeff \t\r\n")[:1]):
            raise Malformed(1, "the file is empty. Give a .pcb or .kicad_pcb file")
        document: Document = KicadDocument(text, path.stem) if first == "(" else PcbDocument(text)
    except UnicodeDecodeError:
        raise UserError(f"{path} ends in the middle of a character. Copy it again") from None
    except Malformed as error:
        raise UserError(f"{path}, line {error.line}: {error.problem}") from None
    bom = "\ufeff".encode(encoding.name)
    return BoardFile(document, encoding.name, bom if content.startswith(bom) else b"")


def read_training_boards(path: Path | None) -> BoardFile:
    if path is None:
        return BoardFile(PcbDocument(generate()))
    file = read_boards(path)
    for board in file.boards:
        if not board.movable:
            raise UserError(f"{path}: every part of {board.name} is locked. Unlock some to train")
    return file


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
