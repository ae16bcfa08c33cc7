import os
import random
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.processes import run_script, script_command

from lanewise import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path / "a cache"))
    return tmp_path / "a cache"


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_value_is_built_once():
    built = []
    value = (b"\0code", "text", [1, 2.5], {"a": None})
    for _ in range(3):
        assert cache.remembered(cache.key("a", 1), lambda: built.append(1) or value) == value
    assert len(built) == 1
    assert cache.load(cache.key("a", 2)) is None


def test_no_key_touches_nothing(folder):
    assert cache.remembered(None, lambda: 5) == 5
    assert not folder.exists()


def test_the_default_folder_is_the_users(monkeypatch, tmp_path):
    monkeypatch.delenv("LANEWISE_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert Path(cache.directory()).is_relative_to(tmp_path)


def test_everything_is_private_whatever_the_umask(folder):
    previous = os.umask(0)
    try:
        cache.store(cache.key("a"), 1)
    finally:
        os.umask(previous)
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.rglob("*"))] == [0, 0, 0]


def test_an_entry_that_others_could_have_written_is_ignored(folder, monkeypatch):
    key = cache.key("a")
    cache.store(key, 1)
    (entry,) = files(folder)
    entry.chmod(0o666)
    assert cache.load(key) is None
    entry.chmod(0o600)
    assert cache.load(key) == 1
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert cache.load(key) is None


def test_any_damage_is_a_miss_and_is_mended(folder):
    key, rng = cache.key("a"), random.Random(1)
    cache.store(key, [b"x" * 100, 7])
    (entry,) = files(folder)
    good = entry.read_bytes()
    for _ in range(100):
        at = rng.randrange(len(good))
        flipped = good[:at] + bytes([good[at] ^ 1 << rng.randrange(8)]) + good[at + 1 :]
        entry.write_bytes(rng.choice([good[:at], flipped, good + b"\0"]))
        assert cache.load(key) is None
    assert cache.remembered(key, lambda: 8) == 8 == cache.load(key)


def test_an_entry_under_another_name_is_a_miss(folder):
    cache.store(cache.key("a"), 1)
    (first,) = files(folder)
    cache.store(cache.key("b"), 2)
    (second,) = set(files(folder)) - {first}
    first.replace(second)
    assert cache.load(cache.key("b")) is None


def test_a_folder_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file is in the way, which stops root too")
    assert cache.remembered(cache.key("a"), lambda: 3) == 3
    assert cache.usage() == (0, 0)


def test_a_full_disk_leaves_nothing_behind(folder):
    script = """
        import resource, signal
        from lanewise import cache
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print(len(cache.remembered(cache.key("a"), lambda: bytes(50000))))
    """
    assert run_script(script) == "50000\n"
    assert files(folder) == []


def test_the_size_is_bounded_and_entries_in_use_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 1 << 20)
    favourite = cache.key("favourite")
    cache.store(favourite, 1)
    (folder / "notes.txt").write_text("not ours")
    for number in range(600):
        cache.store(cache.key(number), bytes(3000))
        assert cache.load(favourite) == 1
    cache.store(cache.key("huge"), bytes(2 << 20))
    assert 1 << 19 < cache.usage()[1] <= 1 << 20
    assert sum(path.stat().st_size for path in files(folder)) <= 1 << 20
    assert (folder / "notes.txt").exists()


def test_readers_see_whole_values_while_writers_race_and_are_killed():
    script = """
        import sys
        from lanewise import cache
        while True:
            cache.store(sys.argv[1], bytes([int(sys.argv[2])]) * 300_000)
            print(flush=True)
    """
    key = cache.key("contended")
    writers = [subprocess.Popen(script_command(script, key, n), stdout=subprocess.PIPE) for n in (1, 2)]
    whole = [bytes([n]) * 300_000 for n in (1, 2, 3)]

    def write_and_read(_):
        cache.store(key, whole[2])
        return cache.load(key) in whole

    try:
        assert all(writer.stdout.readline() for writer in writers)
        with ThreadPoolExecutor(3) as threads:
            assert all(threads.map(write_and_read, range(60)))
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert cache.load(key) in whole


def test_keys_change_with_our_code_and_with_llvm(tmp_path):
    site = tmp_path / "site"
    (site / "lanewise/passes").mkdir(parents=True)
    (site / "llvmlite").mkdir()
    shutil.copy(cache.__file__, site / "lanewise")
    for name in (
        "lanewise/__init__.py",
        "lanewise/passes/a.py",
        "llvmlite/__init__.py",
        "llvmlite/_version.py",
    ):
        (site / name).touch()

    def key():
        return run_script("from lanewise import cache; print(cache.key(1))", PYTHONPATH=str(site))

    keys = [key()]
    assert key() == keys[0]
    for name in ("lanewise/passes/a.py", "llvmlite/_version.py"):
        (site / name).write_text("changed = True")
        keys.append(key())
    assert len(set(keys)) == 3
