import threading

from streampref.live.pacing import FairLock
from tests.kafka.site import wait_for


def test_all_who_wait_go_before_the_holder_s_next_turn():
    lock, order = FairLock(), []

    def take(name):
        with lock:
            order.append(name)

    with lock:
        for name in range(4):
            threading.Thread(target=take, args=[name]).start()
            wait_for(lambda waiting=name + 1: len(lock._queue) == 1 + waiting, pause=0.001)
        assert order == []
    take("holder")
    assert order == [0, 1, 2, 3, "holder"]


def test_the_holder_may_take_it_again_and_keeps_it_until_the_outer_block_ends():
    def take():
        with lock:
            taken.set()

    lock, taken = FairLock(), threading.Event()
    with lock:
        threading.Thread(target=take).start()
        wait_for(lambda: len(lock._queue) == 2, pause=0.001)
        with lock:
            pass
        assert not taken.wait(0.05)
    assert taken.wait(10)
