import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

from arena.run.page.pool import Pool


def test_users_that_never_give_a_member_back_each_get_one_in_the_end(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    pool = Pool()
    all_have_one = threading.Barrier(2)

    def use(_):
        member = pool.take("key", Mock)
        all_have_one.wait(60)
        return member

    with ThreadPoolExecutor(2) as threads:
        assert len(set(threads.map(use, range(2)))) == 2


def test_only_a_few_idle_members_are_kept_and_a_refused_key_is_not_tried_again():
    pool = Pool()
    members = [pool.take(key, Mock) for key in range(6)]
    for key, member in enumerate(members):
        pool.give_back(key, member, is_reusable=True)
    assert [member.close.called for member in members] == [True] * 2 + [False] * 4
    assert pool.take(5, Mock) is members[5]
    assert [pool.take("refused", start) for start in (lambda: None, Mock)] == [None, None]
