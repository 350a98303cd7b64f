"""Every params and result of the harness protocol.

Docstrings and help become the schema's descriptions. A field whose default is None may be absent or null.
"""

from typing import Annotated, Literal

import attrs

VERSION = "0.1"

# The widths are part of the wire: a peer with fixed-size integers refuses anything beyond them.
U32 = Annotated[int, range(2**32)]
U64 = Annotated[int, range(2**64)]
I32 = Annotated[int, range(-(2**31), 2**31)]
Dollars = float
Tier = Literal["t1", "t2", "t3"]
Scope = Literal["docker", "github", "agent", "system", "harness"]


@attrs.frozen
class Empty:
    """An object with no required field."""


@attrs.frozen
class InitializeParams:
    """The control plane's opening offer."""

    protocol_version: str = attrs.field(metadata={"help": "MAJOR.MINOR; equal majors are compatible."})


@attrs.frozen
class HarnessInfo:
    """Which harness this is."""

    name: str
    version: str


@attrs.frozen
class Capabilities:
    """What the harness promises to do."""

    isolation: Literal["container", "host", "none"]
    metering: Literal["usd", "none"] = attrs.field(metadata={"help": "With usd, it reports its cost."})
    gates: tuple[Literal["oracle"], ...] = attrs.field(
        metadata={"help": "Without oracle, the harness takes only t1 units."}
    )
    delivery: Literal["bundle", "push"] = attrs.field(metadata={"help": "How the commits leave the harness."})
    resume: bool = attrs.field(metadata={"help": "Whether it can take up a halted unit."})
    halt: bool = attrs.field(metadata={"help": "Whether it obeys unit/halt. All obey unit/abandon."})


@attrs.frozen
class InitializeResult:
    """The harness's answer to an offer with its own major version."""

    protocol_version: str
    harness: HarnessInfo
    capabilities: Capabilities


@attrs.frozen
class WorkItem:
    """Where the work was asked for."""

    kind: Literal["roadmap_item", "issue"]
    ref: str
    fingerprint: str | None = None


@attrs.frozen
class Repo:
    """The repository to change."""

    url: str
    slug: str
    base_branch: str


@attrs.frozen
class Caps:
    """The unit's budget, and the least review that it gets."""

    usd: Dollars
    wall_clock_secs: U64
    min_review_rounds: U32


@attrs.frozen
class Resume:
    """How far an earlier attempt came."""

    oracle_frozen: bool


@attrs.frozen
class WorkOrder:
    """One unit of work."""

    unit_id: str
    work_item: WorkItem
    tier: Tier = attrs.field(metadata={"help": "Above t1, pr_open needs an approved oracle gate."})
    task: str
    repo: Repo
    branch: str
    test_cmd: str
    caps: Caps
    resume: Resume | None = None


@attrs.frozen
class GateRequest:
    """Asks for approval of the tests that will judge the work."""

    gate: Literal["oracle"]
    test_files: tuple[str, ...]
    hash: str
    summary: str


@attrs.frozen
class GateReply:
    """The decision on a gate."""

    approved: bool = attrs.field(metadata={"help": "After false, the unit must not end pr_open."})
    edited_test_files: tuple[str, ...] | None = None


# In a union, the first field of each member is the tag that tells them apart.


@attrs.frozen
class Milestone:
    """A step that has no details."""

    kind: Literal[
        "provisioned", "oracle_frozen", "build_finished", "checks_passed", "checks_failed", "empty_diff"
    ]


@attrs.frozen
class ReviewFinished:
    """The end of one round of review."""

    kind: Literal["review_finished"]
    round: U32
    unresolved_blockers: U32
    checks_green: bool


@attrs.frozen
class ObservedEvent:
    """The unit reached a step."""

    type: Literal["observed"]
    observation: Milestone | ReviewFinished


@attrs.frozen
class MetricEvent:
    """What was spent. Each figure is the increase since the unit's previous metric, never a running total."""

    type: Literal["metric"]
    tokens_in: U64
    tokens_out: U64
    cost_usd: Dollars
    elapsed_ms: U64


@attrs.frozen
class LogEvent:
    """One line for a person to read."""

    type: Literal["log"]
    stream: Literal["agent", "check", "system"]
    line: str


@attrs.frozen
class FindingEvent:
    """Something that a review found."""

    type: Literal["finding"]
    round: U32
    severity: Literal["info", "minor", "blocker"]
    title: str
    resolved: bool
    file: str | None = None


@attrs.frozen
class ArtifactEvent:
    """Something that the unit made."""

    type: Literal["artifact"]
    kind: Literal["branch", "pr", "diff"]
    ref: str


@attrs.frozen
class ErrorEvent:
    """Trouble that does not itself end the unit."""

    type: Literal["error"]
    scope: Scope
    retryable: bool
    detail: str


Event = ObservedEvent | MetricEvent | LogEvent | FindingEvent | ArtifactEvent | ErrorEvent


@attrs.frozen
class BundleDelivery:
    """The commits are in a git bundle."""

    kind: Literal["bundle"]
    bundle_path: str


@attrs.frozen
class PushDelivery:
    """The commits were pushed."""

    kind: Literal["push"]


@attrs.frozen
class PullRequest:
    """The pull request that was opened."""

    url: str
    number: U64


@attrs.frozen
class CheckRun:
    """The last run of the unit's tests."""

    command: str
    exit_code: I32


@attrs.frozen
class Evidence:
    """What the harness says it delivered."""

    branch: str
    head_sha: str
    delivery: BundleDelivery | PushDelivery
    test: CheckRun
    pr: PullRequest | None = None
    oracle_hash: str | None = None


@attrs.frozen
class Failure:
    """Why the unit failed."""

    scope: Scope
    detail: str


@attrs.frozen
class UnitResult:
    """How the unit ended: the harness's last message."""

    outcome: Literal["pr_open", "no_change", "failed"]
    evidence: Evidence | None = attrs.field(default=None, metadata={"help": "Required with pr_open."})
    failure: Failure | None = attrs.field(default=None, metadata={"help": "Required with failed."})


@attrs.frozen
class RpcError:
    """Why a request was refused."""

    code: int = attrs.field(
        metadata={"help": "-32001 unsupported version, -32601 unknown method, -32602 bad params."}
    )
    message: str
