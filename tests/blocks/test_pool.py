"""A pool starts no more members than pay for their start."""

import threading
import time
import types

from arena.run.page import pool


class Member:
    def close(self):
        pass


def test_a_long_run_gets_one_member_more_than_there_are_cores(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(pool, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(pool, "count_cores", lambda: 2)
    group = pool._Group(threading.Lock())
    group.seconds_to_start = 1
    group.last_start = group.last_progress = now[0]
    wanted = []
    for seconds, busy in ((0, 1), (0, 2), (5, 2), (5, 3)):
        now[0] = group.last_progress = 100 + seconds
        group.busy = busy
        wanted.append(group.needs_another())
    assert wanted == [True, False, True, False]


def test_every_waiting_thread_gets_a_member_and_no_two_share_one(monkeypatch):
    monkeypatch.setattr(pool, "count_cores", lambda: 2)
    members = pool.Pool()
    in_use = set()
    uses = []

    def use(key):
        for _ in range(200):
            member = members.take(key, Member)
            uses.append(member not in in_use)
            in_use.add(member)
            time.sleep(0)
            in_use.remove(member)
            members.give_back(key, member, is_reusable=True)

    threads = [threading.Thread(target=use, args=[number % 2]) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert uses == [True] * 1600


def test_a_key_that_cannot_start_is_tried_again_only_in_the_next_run():
    members = pool.Pool()
    assert members.take("key", lambda: None) is None
    assert members.take("key", Member) is None
    members.end_run()
    assert isinstance(members.take("key", Member), Member)
