"""No read waits for another's slow work, and neither a signal nor a fork leaves a lock behind."""

import asyncio
import gc
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillhost import FolderScanner, Resolver, Skill, Source
from support.conversation import load
from support.skills import names, skill_text, tool_file, write_files, write_skill

PATIENCE = 60
"""Only a deadlock takes this long."""


class Pause:
    """Holds up the threads that call it while it is armed."""

    def __init__(self):
        self.armed = False
        self.reached = threading.Event()
        self.over = threading.Event()

    def __call__(self):
        if self.armed:
            self.armed = False
            self.reached.set()
            assert self.over.wait(PATIENCE)


@pytest.fixture
def pause():
    pause = Pause()
    yield pause
    pause.over.set()


def source_of(folder, before_scan):
    scanner = FolderScanner(folder)
    return Source(name="store", scan=lambda: before_scan() or scanner())


def test_a_views_slow_refresh_holds_up_none_of_its_sessions(tmp_path, pause):
    write_skill(tmp_path, "own")
    view = Resolver(scopes=()).view(add=[source_of(tmp_path, pause)])

    async def main():
        pause.armed = True
        refresh = asyncio.create_task(view.arefresh())
        await asyncio.to_thread(pause.reached.wait)
        session = view.session()
        assert "The rules of own." in (await session.acall(*load("own"))).text
        assert len(await session.aprepare([])) == 1
        assert names(await view.asearch("own")) == ["own"]
        assert not refresh.done()
        pause.over.set()
        await refresh

    asyncio.run(main())


def test_a_view_that_is_stuck_in_its_refresh_keeps_no_other_stale(pause):
    resolver = Resolver(scopes=())
    scanned = threading.Event()
    stuck = resolver.view(add=[Source(name="stuck", scan=lambda: pause() or [])])
    other = resolver.view(add=[Source(name="other", scan=lambda: scanned.set() or [])])
    other.refresh()  # so that it is not the quicker one by its record
    scanned.clear()
    pause.armed = True
    with ThreadPoolExecutor() as pool:
        pool.submit(stuck.refresh)
        assert pause.reached.wait(PATIENCE)
        pool.submit(resolver.refresh)
        was_scanned = scanned.wait(PATIENCE / 2)
        pause.over.set()
    assert was_scanned


def test_a_refresh_waits_for_no_import_and_is_not_missed_by_it(tmp_path, pause, monkeypatch):
    monkeypatch.setattr(threading, "test_pause", pause, raising=False)
    slow = "import threading\nthreading.test_pause()\n"
    folder = write_skill(tmp_path, "slow", files={"tools/t.py": slow + tool_file("version", "1")})
    resolver = Resolver(tmp_path, scopes=())
    pause.armed = True
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(resolver.session, preload=["slow"])
        assert pause.reached.wait(PATIENCE)
        write_files(folder, {"tools/t.py": tool_file("version", "22")})
        resolver.refresh()
        pause.over.set()
        assert loading.result().call("version").value == 22


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs POSIX signals")
def test_a_signal_handler_may_refresh_in_the_middle_of_a_refresh(tmp_path):
    write_skill(tmp_path, "first")
    scanner = FolderScanner(tmp_path)
    signals = []

    def scan():
        entries = list(scanner())
        if signals:
            write_skill(tmp_path, "second")
            signal.raise_signal(signals.pop())
        return entries

    resolver = Resolver(Source(name="store", scan=scan), scopes=())
    earlier = signal.signal(signal.SIGUSR1, lambda *_: resolver.refresh())
    try:
        signals.append(signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, earlier)
    assert names(resolver.skills()) == ["first", "second"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("work", ["refresh", "load"])
def test_a_child_that_is_forked_in_the_middle_of_it_works(tmp_path, pause, monkeypatch, work):
    monkeypatch.setattr(threading, "test_pause", pause, raising=False)
    write_skill(tmp_path, "slow", files={"tools/t.py": "import threading\nthreading.test_pause()\n" + tool_file("go")})
    resolver = Resolver(source_of(tmp_path, pause), scopes=())
    write_skill(tmp_path, "new")
    pause.armed = True
    thread = threading.Thread(
        target={"refresh": resolver.refresh, "load": lambda: resolver.session(preload=["slow"])}[work]
    )
    thread.start()
    assert pause.reached.wait(PATIENCE)
    if not (child := os.fork()):
        works = False
        try:
            signal.alarm(PATIENCE)
            resolver.refresh()
            works = resolver.session(preload=["slow", "new"]).call("go").text == "done"
        finally:
            os._exit(0 if works else 1)
    pause.over.set()
    thread.join()
    assert os.waitpid(child, 0) == (child, 0)


def test_an_idle_view_holds_no_old_snapshot(tmp_path):
    write_skill(tmp_path, "old")
    resolver = Resolver(tmp_path, scopes=())
    view = resolver.view(add=[Skill.from_text(skill_text("own"))])
    catalog = weakref.ref(view.session().catalog())
    gc.collect()
    assert catalog() is not None
    write_skill(tmp_path, "new")
    resolver.refresh()
    gc.collect()
    assert catalog() is None
    assert names(view.skills()) == ["new", "old", "own"]


def test_only_recent_views_keep_their_catalogs(tmp_path):
    write_skill(tmp_path, "shared")
    write_skill(tmp_path, "other")
    resolver = Resolver(tmp_path, scopes=())
    views = [resolver.view(exclude=["other"]) for _ in range(300)]
    catalogs = [weakref.ref(view.session().catalog()) for view in views]
    gc.collect()
    assert sum(catalog() is not None for catalog in catalogs) <= 256


@pytest.mark.parametrize("remote", [False, True])
def test_a_tenants_own_skill_is_the_last_to_be_cut_from_the_catalog(tmp_path, remote):
    for number in range(40):
        write_skill(tmp_path / "shared", f"shared-{number}")
    write_skill(tmp_path / "tenant", "zebra")
    own = Source(name="uploads", scan=FolderScanner(tmp_path / "tenant"), remote=remote)
    catalog = Resolver(tmp_path / "shared", scopes=()).view(add=[own]).session(catalog_chars=800).catalog()
    assert catalog.unlisted
    assert "zebra" in names(catalog.listed)
