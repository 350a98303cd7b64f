"""The executor looks up, locks, executes, stores and logs the nodes of one run. A scheduler drives it."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import attrs

from arena.config.project import STATE
from arena.disk import claimed
from arena.engine.capture import ReadCapturer
from arena.engine.files import FileSet
from arena.engine.freshness import Freshness, as_failure, reads_of_record
from arena.engine.keys import OWN_SOURCE, Key
from arena.engine.node import Acceptance, CachePolicy, Context, Node, NodeId, Options, closure
from arena.engine.reads import (
    LOST_TRACE,
    UNKNOWN,
    WHOLE_WORKTREE,
    Answers,
    Ask,
    Question,
    Reads,
    find_unsettled,
    merge_reads,
)
from arena.engine.state import History, write_log
from arena.engine.stores.folder import FolderStore
from arena.engine.stores.records import Record, Records
from arena.engine.stores.settings import open_records
from arena.engine.workspace import Workspace
from arena.errors import describe
from arena.interrupts import leaving_signals_to_main_thread
from arena.recorder import accounted_for
from arena.removal import remove_tree
from arena.result import Code, Finding, Result, Severity, Status, failed, worst

# An interrupted run kills its nodes' processes, and then waits this many seconds for the nodes to return.
_WIND_DOWN = 5


class Executor:
    """An executor gives each node of a run its result, from the cache or by doing its work.

    For each node the scheduler calls `resolve_from_cache`, and then `execute` if that returned False.

    An executor with a `scratch` directory keeps its records there, so that it neither finds nor leaves a pass
    in the project's stores.
    """

    def __init__(
        self,
        workspace: Workspace,
        nodes: Mapping[NodeId, Node],
        options: Options,
        acceptance: Acceptance,
        *,
        scratch: Path | None = None,
        logs: str = "logs",
    ) -> None:
        self.workspace = workspace
        self.nodes = nodes
        self.options = options
        if scratch:
            self.records = Records(FolderStore(scratch), scratch / "revoked")
        else:
            self.records = open_records(workspace.project)
        self._acceptance = acceptance
        self._history = History((scratch or workspace.project.state) / "history")
        self.freshness = Freshness(workspace, nodes, self.records, self._history, acceptance)
        self.stamps = self.freshness.stamps
        self.results: dict[NodeId, Result] = {}
        self.logs: dict[NodeId, str] = {}
        """Each node maps to the path of its log file, relative to the project root."""
        self.notes: dict[str, Finding] = {}
        """These notes concern the run and no single node. Each is stored under its subject."""
        self._log_folder = f"{STATE}/{logs}"
        self._capturer = ReadCapturer(workspace, self.stamps)
        self._passes: dict[str, Key] = {}
        self._reads: dict[NodeId, Reads] = {}
        self._presented: dict[NodeId, tuple[Result, Result]] = {}
        self._building = {name: threading.Lock() for name in workspace.trees}
        self._executing: dict[NodeId, threading.Event] = {}
        self._interrupted = False

    @contextlib.contextmanager
    def locked(self, selected: Iterable[NodeId], waiting: Callable[[str], None]) -> Iterator[set[str]]:
        """Look up `selected` and what they need, and lock the worktrees that have work against other arenas.

        Yields the names of the worktrees in which a program is about to start.
        """
        state = self.workspace.project.make_state()
        with contextlib.ExitStack() as held:
            held.enter_context(self.records.secrets_hidden())
            ids = closure(self.nodes, selected)
            self.freshness.look_up(ids)
            work = [self.nodes[node_id] for node_id in ids if self._has_work(self.nodes[node_id])]
            starting = {node.worktree for node in work if node.runs_code or node.folder}
            held.enter_context(claimed(state, {node.worktree for node in work} - {""}, waiting))
            self.freshness.refresh_lookups(node.id for node in work)
            held.callback(self._save)
            if starting:
                held.enter_context(accounted_for(all_threads=True))
                held.enter_context(self._stop_processes_on_interrupt())
            for node in work:
                held.callback(node.work.release)
                node.work.warm_up(self.options)
            if self.options.force:
                for node_id in closure(self.nodes, [node.id for node in work], setup=True):
                    self.nodes[node_id].work.start_clean()
            yield starting - {""}

    def reuse_results(self, earlier: "Executor") -> None:
        """Adopt the results that `earlier` has just got, if their keys and all they read are unchanged."""
        if not all(self.freshness.answers.hold(earlier.reads_of(node_id)) for node_id in earlier.results):
            return
        for node_id, result in earlier.results.items():
            node = self.nodes.get(node_id)
            if node is None or node.cache not in (CachePolicy.SHARED, CachePolicy.LOCAL):
                continue
            old_key = earlier.freshness.key(node_id)
            new_key = self.freshness.key(node_id)
            if isinstance(old_key, Key) and isinstance(new_key, Key) and old_key.digest == new_key.digest:
                self.results[node_id] = result
                self.logs[node_id] = earlier.logs.get(node_id, "")
                self._reads[node_id] = earlier.reads_of(node_id)
        self.notes |= earlier.notes

    def reads_of(self, node_id: NodeId) -> Reads:
        """Return what a node was seen to read beyond its inputs, in this run or else in a stored one."""
        if node_id in self._reads:
            return self._reads[node_id]
        if self.nodes[node_id].cache is CachePolicy.LOCAL:
            return self.stamps.reads(node_id)
        record = self.freshness.stored(node_id)
        return reads_of_record(record) if record else {}

    def read_paths(self) -> set[str]:
        """Return the project's files that the nodes with a result were seen to read."""
        questions: set[str] = set()
        for node_id in self.results:
            questions.update(self.reads_of(node_id))
        return set(self.freshness.answers.project_files(questions))

    @property
    def was_idle(self) -> bool:
        """A run was idle if each node was cached, was not-run, or is a check that every run makes anyway."""
        for node_id, result in self.results.items():
            node = self.nodes[node_id]
            is_always_made = node.cache is CachePolicy.NEVER and node.inputs.site
            if not (result.cached or result.status is Status.NOT_RUN or is_always_made):
                return False
        return True

    def resolve_all_from_cache(self, selected: Iterable[NodeId]) -> Iterator[NodeId]:
        """Yield each node, among `selected` and what they need, that takes no work to give its result."""
        wanted = set(closure(self.nodes, selected))
        for node in self.nodes.values():
            if node.id in wanted and all(need in self.results for need in node.needs):
                self.resolve_from_cache(node.id)
                if node.id in self.results:
                    yield node.id

    def resolve_from_cache(self, node_id: NodeId) -> bool:
        """Give a node its result if it is cached or cannot start, and return whether it needs no more work.

        This never waits.
        """
        node = self.nodes[node_id]
        if node_id in self.results:
            return True
        if node.cache is CachePolicy.DERIVED:
            return all(self.results[need].cached for need in node.needs) and self.execute(node_id).good
        key = self.freshness.key(node_id)
        if isinstance(key, Result):
            self._settle(node, key)
        elif self.options.force or not all(self.results[need].good for need in node.needs):
            return False
        elif node.cache is CachePolicy.SHARED:
            hit = self.freshness.hit(node_id)
            if hit:
                self._passes[node_id] = key
                self._settle(node, hit, key)
        elif node.cache is CachePolicy.LOCAL and not self.freshness.why_unstamped(node, key):
            self._settle(node, self.stamps.result(node_id), key)
        return node_id in self.results

    def execute(self, node_id: NodeId) -> Result:
        """Do a node's work, unless it already has a result, and return its result."""
        if node_id in self.results:
            return self.results[node_id]
        node = self.nodes[node_id]
        before = {
            need: self.results.get(need) or failed(Code.ERROR, f"{need} has no result")
            for need in (*node.needs, *node.setup)
        }
        if node.cache is CachePolicy.DERIVED:
            self.logs[node_id] = self.logs.get(worst(before), "")
            return self.results.setdefault(node_id, self._apply_acceptance(node, self._attempt(node, before)))
        key = self.freshness.key(node_id)
        if isinstance(key, Result):
            return self._settle(node, key)
        done = self._executing[node_id] = threading.Event()
        try:
            if self._interrupted:
                return failed(Code.INTERRUPTED, "the run was interrupted")
            with leaving_signals_to_main_thread():
                result = self._obtain(node, key, before)
        except Exception as error:
            result = as_failure(error)
        finally:
            done.set()
        return self._settle(node, result, key)

    def forget(self, node_id: NodeId) -> None:
        """Make a node run next time. For a verdict, make the nodes that it judges run."""
        node = self.nodes[node_id]
        if node.cache is CachePolicy.DERIVED:
            for need in node.needs:
                self.forget(need)
        elif node.cache is CachePolicy.LOCAL:
            self.stamps.remove(node_id)
        elif node.cache is CachePolicy.SHARED:
            key = self.freshness.key(node_id)
            if isinstance(key, Key):
                self.records.evict(key.digest)

    def clean(self, node_id: NodeId) -> None:
        """Remove a node's directory under `.arena/`. What a step wrote into a worktree stays."""
        node = self.nodes[node_id]
        if node.folder is None:
            return
        with claimed(self.workspace.project.make_state(), [node.worktree], lambda _: None):
            for other in self.nodes.values():
                if other.folder == node.folder:
                    self.stamps.remove(other.id)
            remove_tree(node.folder)
            tree = self.workspace.trees.get(node.worktree)
            if tree and not tree.build.prepare:
                # With no prepare step, no other node would clean the directory that its builds share.
                remove_tree(Path(tree.placeholders["shared"]))

    @contextlib.contextmanager
    def _stop_processes_on_interrupt(self) -> Iterator[None]:
        """On an interrupt, end every process that the nodes have started, and store nothing more."""
        from arena.process import KeeperGroup

        with KeeperGroup() as keepers:
            try:
                yield
            except BaseException:
                self._interrupted = True
                keepers.stop()
                until = time.monotonic() + _WIND_DOWN
                for done in list(self._executing.values()):
                    done.wait(until - time.monotonic())
                raise

    def _save(self) -> None:
        self._history.record(dict(self._passes))
        self.records.finish()
        self.workspace.save()

    def note(self, subject: str, message: str) -> None:
        """Add a note to the run, unless it already has one about `subject`."""
        self.notes.setdefault(subject, Finding(severity=Severity.NOTE, message=message))

    def _has_work(self, node: Node) -> bool:
        if node.cache is CachePolicy.DERIVED or node.id in self.results:
            return False
        if isinstance(self.freshness.key(node.id), Result):
            return False
        return self.options.force or self.freshness.hit(node.id) is None

    def _attempt(self, node: Node, before: Mapping[NodeId, Result]) -> Result:
        waited_for = closure(self.nodes, before)
        context = Context(
            node=node.id,
            options=self.options,
            acceptance=self._acceptance,
            earlier=tuple(self.results[need] for need in waited_for if need in self.results),
            is_project_path=self.freshness.answers.locations.is_project_path,
        )
        try:
            return node.work.run(context, before)
        except Exception as error:
            return as_failure(error)

    def _obtain(self, node: Node, key: Key, before: Mapping[NodeId, Result]) -> Result:
        """Return the result of a node that missed the cache, now that its set-up has run."""
        failure = _failure_from_setup(before)
        if failure:
            return self._remember(node, key, failure, started=None)
        is_local = node.cache is CachePolicy.LOCAL
        if node.setup and node.cache is CachePolicy.SHARED:
            reused = self._reuse_for_same_products(node, key)
            if reused:
                return reused
        # A worktree builds one thing at a time, since its builds share caches and lock files.
        with self._building[node.worktree] if is_local and node.worktree else contextlib.nullcontext():
            if is_local:
                self.stamps.remove(node.id)
            started = time.time_ns()
            result = self._attempt(node, before)
            if not result.seconds:
                result = attrs.evolve(result, seconds=(time.time_ns() - started) / 10**9)
            return self._remember(node, key, result, started)

    def _reuse_for_same_products(self, node: Node, key: Key) -> Result | None:
        """Return a stored pass if the set-up has remade, unchanged, every product that the pass read."""
        if self.options.force or self.options.no_prepare or self._interrupted:
            return None
        record = self.freshness.find_same_products(node.id)
        if record is None:
            return None
        self._store(node, key, record)
        return record.result

    def _remember(self, node: Node, key: Key, result: Result, started: int | None) -> Result:
        """Write a record or a stamp for a pass, if it can be trusted. A failure evicts the old pass.

        `started` is when its work began, in nanoseconds, or None if it never did.
        """
        if self._interrupted or node.cache is CachePolicy.NEVER or result.code is Code.INTERRUPTED:
            return result
        reads: Reads = {}
        products = None
        status = self._acceptance.accept(node.id, self._present(node, result)).status
        kept = attrs.evolve(result, status=status)
        if started and (result.reads is not None or (kept.good and node.inputs.presumed)):
            reads, products = self._capturer.capture(node, result.reads, started)
        self._reads[node.id] = reads
        if not kept.good:
            if node.cache is CachePolicy.SHARED:
                self._reads[node.id] = merge_reads([reads, self._collect_setup_reads(node)])
                if status is Status.FAILED and self.freshness.has_contradicting_record(node.id):
                    self.records.evict(key.digest)
            return result
        if self.options.no_prepare:
            return _append_reason(result, "not stored, since prepare steps were skipped")
        if node.cache is CachePolicy.SHARED:
            steps = [self.nodes[step] for step in closure(self.nodes, node.setup)]
            is_comparable = bool(steps) and all(step.work.has_traced_products() for step in steps)
            products = products if is_comparable else None
            obstacle = self._store(node, key, Record(kept, reads=reads, products=products))
        else:
            obstacle = self._why_not_stored(node, reads)
            if not obstacle:
                outputs = node.work.list_outputs()
                self.stamps.write(node.id, key.digest, node.needs, outputs, reads, result.observed)
        if obstacle:
            return _append_reason(result, f"not stored, since {obstacle}")
        return result

    def _store(self, node: Node, key: Key, record: Record) -> str | None:
        """Store `record` with the reads and the age of its set-up, or return why it cannot be stored."""
        steps = [step for step in closure(self.nodes, node.setup) if self.nodes[step].inputs.expires]
        times = [self.stamps.written_at(step) or time.time() for step in steps]
        record = record._replace(
            setup_reads=self._collect_setup_reads(node), prepared_at=min(times, default=None)
        )
        reads = self._reads[node.id] = reads_of_record(record)
        obstacle = self._why_not_stored(node, reads)
        if obstacle:
            return obstacle
        self.records.put(key.digest, node.id, record)
        self._passes[node.id] = key
        for question in reads:
            if question.startswith(WHOLE_WORKTREE):
                # With these parts `arena why` can name the file that differs.
                answers = Answers(self.workspace, self.stamps)
                self._passes[f"{node.id} {question}"] = answers.key_of_files(Question.parse(question))
        return None

    def _collect_setup_reads(self, node: Node) -> Reads:
        """Return what the node's set-up read. A hit skips the set-up, so that must be unchanged too."""
        reads = merge_reads(map(self.reads_of, closure(self.nodes, node.setup)))
        if node.inputs.watched:
            question = str(Question(Ask.WATCHED, node.inputs.watched))
            reads[question] = self.freshness.answers.of(question)
            everything = FileSet(self.workspace.trees[node.inputs.watched], "everything")
            changed = everything.tree.changed_file(everything)
            if changed:
                reads[str(Question(Ask.CONTENT, f"{node.inputs.watched}:{changed}"))] = UNKNOWN
        return reads

    def _why_not_stored(self, node: Node, reads: Reads) -> str | None:
        """Return why a pass cannot be stored, and add a note about that to the run. Return None if it can."""
        changed = self.workspace.keys.changed_input(node) or find_unsettled(reads)
        if not changed:
            return None
        if changed == LOST_TRACE:
            self.note(node.id, f"some of the trace of {node.id} was lost, so its pass was not stored")
            return "its trace is incomplete"
        cure = "If a command makes it, list it in a prepare step's `outputs`"
        if changed == OWN_SOURCE:
            cure = "Start the arena again"
        obstacle = f"{changed} changed during the run"
        self.note(changed, f"{obstacle}, so no pass that depends on it was stored. {cure}")
        return obstacle

    def _apply_acceptance(self, node: Node, result: Result) -> Result:
        """Return `result` as it is reported: judged against today's page, with known findings marked."""
        result = self._present(node, result)
        self._presented.pop(node.id, None)
        if not result.findings:
            return result
        return self._acceptance.enforce(self._acceptance.accept(node.id, result))

    def _present(self, node: Node, result: Result) -> Result:
        """Return `node.work.present(result)`, and cache the answer.

        A result is presented before it is stored and again when it is settled. The cache avoids judging its
        blocks twice.
        """
        last = self._presented.get(node.id)
        if last is None or last[0] is not result:
            last = self._presented[node.id] = (result, node.work.present(result))
        return last[1]

    def _settle(self, node: Node, result: Result, key: Key | None = None) -> Result:
        """Make `result` the node's final result, and write its log."""
        if self._interrupted:
            return result
        result = self._apply_acceptance(node, result)
        digest = key.digest if key and node.cache is not CachePolicy.NEVER else ""
        try:
            file = write_log(f"{self.workspace.project.root}/{self._log_folder}", node.id, digest, result)
            self.logs[node.id] = f"{self._log_folder}/{file}"
        except OSError as error:
            self.note("logs", f"cannot write logs: {describe(error)}")
        self.results[node.id] = result
        return result


def _failure_from_setup(before: Mapping[NodeId, Result]) -> Result | None:
    """Return the result of a node whose set-up did not pass, with the first cause and its output."""
    if not before:
        return None
    name = worst(before)
    cause = before[name]
    if cause.good:
        return None
    reason = cause.reason if cause.facts.get("cause") else f"{name}: {cause.reason}"
    facts = {"cause": cause.facts.get("cause", name)}
    return attrs.evolve(cause, reason=reason, seconds=0.0, facts=facts, findings=())


def _append_reason(result: Result, note: str) -> Result:
    return attrs.evolve(result, reason=f"{result.reason}; {note}" if result.reason else note)
