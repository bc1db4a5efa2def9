"""The results of `verify`: the program's JSON, typed."""

import linecache
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

Verdict = Literal["holds", "unknown", "violated"]
Triple = tuple[int, int, int]

_PRECEDENCE: tuple[Verdict, ...] = ("holds", "unknown", "violated")


@dataclass(frozen=True)
class Location:
    """A place in a source file. Lines and columns count from 1, and 0 is unknown."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Site(Location):
    """A line that a finding involves, and in a confirmed finding the thread that was there."""

    label: str
    thread: Triple | None
    block: Triple | None


@dataclass(frozen=True)
class Fix(Location):
    """A change at a line that mends the kernel, together with those in `also`."""

    after: bool
    change: str = ""
    also: "tuple[Fix, ...]" = ()


@dataclass(frozen=True)
class Witness:
    """The launch in which a fault happened."""

    block: Triple
    grid: Triple
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    """A fault, a suspect or a note. It is `confirmed` if it happened in the interpreter."""

    kind: str
    confirmed: bool
    message: str
    array: str | None
    locations: tuple[Site, ...]
    witness: Witness | None
    fix: Fix | None
    litmus: str | None = None


@dataclass(frozen=True)
class KernelResult:
    """The verdict on one kernel at one launch, or on one configuration of an autotuned kernel."""

    name: str
    symbol: str
    configuration: str | None
    verdict: Verdict
    assumptions: tuple[str, ...]
    not_checked: tuple[str, ...]
    holds_if: str | None
    findings: tuple[Finding, ...]
    in_place: Mapping[tuple[str, str], Verdict]
    """The verdict if an input is also an output, for the pairs that were tried."""
    seconds: float


@dataclass(frozen=True)
class Result:
    """The verdicts of one call of `verify`. It is true only if everything holds."""

    kernels: tuple[KernelResult, ...]
    source: Mapping[str, str]
    """The text of each input that was given as a string, by the name that locations use."""

    @property
    def verdict(self) -> Verdict:
        """The worst of the kernels' verdicts."""
        verdicts = (kernel.verdict for kernel in self.kernels)
        return max(verdicts, key=_PRECEDENCE.index, default="unknown")

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings of all the kernels."""
        return tuple(finding for kernel in self.kernels for finding in kernel.findings)

    def assert_holds(self) -> None:
        """Raises `AssertionError`, with the findings, unless every kernel is proved."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        return self.verdict == "holds"

    def __str__(self) -> str:
        return "\n".join(line for kernel in self.kernels for line in self._describe(kernel))

    def __repr__(self) -> str:
        return f"<Result {self}>"

    def _describe(self, kernel: KernelResult) -> Iterator[str]:
        configuration = f" ({kernel.configuration})" if kernel.configuration else ""
        yield f"{kernel.name}{configuration}: {kernel.verdict}"
        if kernel.holds_if:
            yield f"  holds if {kernel.holds_if}"
        for finding in kernel.findings:
            yield f"  {finding.message}"
            for site in finding.locations:
                yield f"    {site}: {site.label}".removesuffix(": ")
                if excerpt := self._line(site).strip():
                    yield f"      {excerpt}"
            if witness := finding.witness:
                launch = (f"block = {witness.block}", f"grid = {witness.grid}", *witness.inputs)
                yield f"    replayed with {', '.join(launch)}"
            if fix := finding.fix:
                changes = " and ".join(f"{each.change} {each}" for each in (fix, *fix.also))
                yield f"    {changes} {'mend' if fix.also else 'mends'} the kernel"
        if kernel.assumptions:
            yield f"  assuming {'; '.join(kernel.assumptions)}"

    def _line(self, at: Location) -> str:
        if at.file in self.source:
            return "".join(self.source[at.file].split("\n")[at.line - 1 : at.line])
        return linecache.getline(at.file, at.line)


def read_kernel(
    kernel: Mapping[str, Any], configuration: str | None, files: Mapping[str, str]
) -> KernelResult:
    """Reads one of the program's kernel objects. `files` renames scratch files."""

    def place(at: Mapping[str, Any]) -> tuple[str, int, int]:
        file = at["file"]
        name = next((new for old, new in files.items() if file.endswith(old)), file)
        return name, at["line"], at["column"]

    def site(at: Mapping[str, Any]) -> Site:
        thread, block = (tuple(at[key]) if at.get(key) else None for key in ("thread", "block"))
        return Site(*place(at), at["label"], thread, block)

    def change(fix: Mapping[str, Any]) -> Fix:
        return Fix(*place(fix), fix["after"], fix["change"], tuple(map(change, fix["also"])))

    def finding(found: Mapping[str, Any]) -> Finding:
        seen, fix = found["witness"], found["fix"]
        return Finding(
            found["kind"],
            found["confirmed"],
            found["message"],
            found["array"],
            tuple(map(site, found["locations"])),
            seen and Witness(tuple(seen["block"]), tuple(seen["grid"]), tuple(seen["inputs"])),
            fix and change(fix),
            found["litmus"],
        )

    return KernelResult(
        kernel["name"],
        kernel["symbol"],
        configuration,
        kernel["verdict"],
        tuple(kernel["assumptions"]),
        tuple(kernel["not_checked"]),
        kernel["holds_if"],
        tuple(map(finding, kernel["findings"])),
        {(pair["input"], pair["output"]): pair["verdict"] for pair in kernel["in_place"]},
        kernel["seconds"],
    )
