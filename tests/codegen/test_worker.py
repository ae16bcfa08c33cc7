import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.processes import ends_soon, run_script, script_command

import lanewise as lw
from lanewise import worker
from lanewise.ir.diagnostics import Location


def test_a_worker_is_another_process_and_is_reused():
    first = worker.call("os:getpid")
    assert first != os.getpid()
    assert worker.call("os:getpid") == first


def test_large_messages_and_chatter_do_not_block():
    assert worker.call("operator:add", b"a" * 3_000_000, b"b") == b"a" * 3_000_000 + b"b"
    assert worker.call("builtins:print", "x" * 1_000_000) is None


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import os; os.write(2, b'LLVM ERROR: Cannot select'); os.abort()", "this: Cannot select"),
        ("import os; os.write(2, b'error: out of registers')", "this: out of registers"),
        ("import os; os.write(2, b'python: X.cpp:7: f(): Assertion `x'); os.abort()", "this: Assertion `x"),
        ("import os; os._exit(3)", "status 3"),
        ("import os; os.abort()", f"signal {signal.SIGABRT:d}"),
        ("raise ValueError('bad value')", "bad value"),
    ],
)
def test_any_end_becomes_a_located_error(code, reason):
    with pytest.raises(lw.CompileError, match=f"^k.mlir:3:1: error: .*{reason}"):
        worker.call("builtins:exec", code, {}, location=Location("k.mlir", 3, 1))
    assert worker.call("operator:add", 2, 3) == 5


def test_killed_workers_are_replaced():
    first = worker.call("os:getpid")
    for pid in worker.process_ids():
        os.kill(pid, signal.SIGKILL)
    assert worker.call("os:getpid") != first


def test_a_call_is_repeated_when_its_worker_is_killed_halfway(tmp_path):
    code = "import os\nif not os.path.exists(mark): open(mark, 'w').close(); os.kill(os.getpid(), 9)"
    assert worker.call("builtins:exec", code, {"mark": str(tmp_path / "mark")}) is None
    assert (tmp_path / "mark").exists()


def test_workers_are_recycled(monkeypatch):
    monkeypatch.setattr(worker, "CALLS_PER_WORKER", 3)
    pids = [worker.call("os:getpid") for _ in range(7)]
    assert len(set(pids)) == 3
    assert ends_soon(pids[0])


def test_threads_get_their_own_answers_from_a_bounded_pool():
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(lambda n: worker.call("operator:neg", n), range(200))) == list(
            range(0, -200, -1)
        )
    assert len(worker.process_ids()) <= worker.core_count()


def test_an_interrupt_stops_the_busy_worker():
    busy = worker.call("os:getpid")
    threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        worker.call("time:sleep", 60)
    assert ends_soon(busy)
    assert worker.call("operator:add", 2, 3) == 5


def test_a_forked_child_has_its_own_worker_and_leaves_the_parents():
    script = """
        import os, sys
        from lanewise import worker
        ours = worker.call("os:getpid")
        if not os.fork():
            sys.exit(worker.call("os:getppid") != os.getpid())
        print(os.wait()[1], worker.call("os:getpid") == ours)
    """
    assert run_script(script) == "0 True\n"


def test_a_worker_ends_when_its_parent_does():
    assert ends_soon(int(run_script("from lanewise import worker; print(worker.call('os:getpid'))")))


def test_a_busy_worker_ends_when_its_parent_is_killed_even_if_a_fork_lives_on():
    script = """
        import os, sys
        from lanewise import worker
        print(worker.call("os:getpid"), flush=True)
        if not os.fork():
            os._exit(len(sys.stdin.read()))
        worker.call("builtins:exec", "import os, time; os.kill(os.getppid(), 9); time.sleep(600)", {})
    """
    with subprocess.Popen(script_command(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert ends_soon(int(parent.stdout.readline()))
        assert parent.wait() == -signal.SIGKILL
