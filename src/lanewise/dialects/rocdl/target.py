"""`#rocdl.target`, which says what a `gpu.module` is to be compiled for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.hardware.rocm import TRIPLE
from lanewise.ir.attributes import ArrayAttr, Attribute, DictionaryAttr, StringAttr, quote
from lanewise.ir.diagnostics import listed

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

_KEYS = ("O", "triple", "chip", "features", "abi", "flags", "link")
_ABI_VERSIONS = ("400", "500", "600")


class TargetAttr(Attribute):
    level: int = 2
    triple: str = TRIPLE
    chip: str = "gfx900"
    features: str = ""
    abi: str = "600"
    flags: DictionaryAttr | None = None
    link: ArrayAttr | None = None

    def has_flag(self, flag: str) -> bool:
        return self.flags is not None and flag in self.flags.value

    def problem(self) -> str | None:
        """Why these parameters make no target, if they do not."""
        if not 0 <= self.level <= 3:
            return f"the optimisation level O goes from 0 to 3, but is {self.level}"
        if not self.triple or not self.chip:
            return f"a target needs a {'chip' if self.triple else 'triple'} that is not empty"
        if self.abi not in _ABI_VERSIONS:
            return f"the ABI version is {listed(_ABI_VERSIONS, 'or')}, not {quote(self.abi)}"
        if not isinstance(self.flags, DictionaryAttr | None):
            return "'flags' is a dictionary, such as {wave64}"
        files = self.link.value if isinstance(self.link, ArrayAttr) else ([self.link] if self.link else [])
        if isinstance(self.link, StringAttr) or not all(isinstance(file, StringAttr) for file in files):
            return "'link' is a list of file names"
        return None

    def spell(self) -> str:
        given = [
            f"{key} = {quote(value) if isinstance(value, str) else value}"
            for key, value, default in zip(_KEYS, self.parameters, TargetAttr().parameters)
            if value != default
        ]
        return f"#rocdl.target<{', '.join(given)}>" if given else "#rocdl.target"

    @classmethod
    def parse(cls, parser: AttributeParser) -> TargetAttr:
        start, given = parser.position, dict[str, int | str | Attribute]()

        def entry() -> None:
            key = parser.peek()
            if key not in _KEYS or key in given:
                raise parser.expected(listed([key for key in _KEYS if key not in given], "or") or "'>'")
            parser.expect(key, "=")
            read = (
                parser.integer
                if key == "O"
                else parser.attribute
                if key in ("flags", "link")
                else parser.string
            )
            given[key] = read()

        if parser.peek() == "<":
            parser.list_in("<>", entry)
        target = cls(*(given.get(key, default) for key, default in zip(_KEYS, cls().parameters)))
        if problem := target.problem():
            raise parser.error(problem, start)
        return target
