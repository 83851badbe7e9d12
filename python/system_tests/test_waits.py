"""Waits release the GIL, and Ctrl-C or a finalize ends them."""

import signal

import pytest


def test_ctrl_c_ends_a_wait_that_can_then_be_repeated(jobs):
    @jobs.script
    def _():
        def late_on_pe_1(call):
            """PE 1 comes only once PE 0 has been interrupted. The timer needs the GIL."""
            turn = next(turns)
            if os.environ["RANK"] == "0":
                with raises(KeyboardInterrupt):
                    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
                    call()
                os.mkdir(turn)
            while not os.path.exists(turn):
                time.sleep(0.005)
            return call()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        turns = map(str, range(100))
        late_on_pe_1(shmem.rocshmem_init)
        late_on_pe_1(shmem.rocshmem_barrier_all)
        late_on_pe_1(shmem.rocshmem_sync_all)
        buffer = late_on_pe_1(lambda: shmem.SymmetricBuffer(8))
        _, team = late_on_pe_1(lambda: shmem.rocshmem_team_split_strided(0, 0, 1, 2))
        me = shmem.rocshmem_my_pe()
        shmem.rocshmem_long_atomic_set(buffer, 10 + me, 1 - me)
        late_on_pe_1(lambda: shmem.rocshmem_barrier(team))
        assert shmem.rocshmem_long_atomic_fetch(buffer, me) == 11 - me
        late_on_pe_1(buffer.free)
        assert shmem.SymmetricBuffer(8).ptr == buffer.ptr
        shmem.rocshmem_finalize()


@pytest.mark.parametrize("ending", ["recover", "raise", "exit"])
def test_ctrl_c_behind_a_stream_wait(jobs, ending):
    def script():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        shmem.rocshmem_init()
        word = shmem.rocshmem_calloc(1, 8)
        try:
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            shmem.rocshmem_signal_wait_until_on_stream(word, shmem.ROCSHMEM_CMP_EQ, 1, 0)
            shmem.hip_device_synchronize()
            sys.exit("the wait ended by itself")
        except KeyboardInterrupt:
            if os.environ["ENDING"] == "raise":
                raise
            if os.environ["ENDING"] == "exit":
                sys.exit(5)
        shmem.rocshmem_uint64_atomic_swap(word, 1, 0)
        shmem.hip_device_synchronize()
        shmem.rocshmem_finalize()

    status = {"recover": 0, "raise": 128 + signal.SIGINT, "exit": 5}[ending]
    jobs.script(script, pes=1, status=status, ENDING=ending)


def test_a_handler_may_ask_but_not_wait(host_jobs):
    def script():
        def handler(*_):
            assert shmem.rocshmem_my_pe() == 0
            held.clear()
            with raises(RuntimeError, "signal handler"):
                shmem.rocshmem_finalize()
            raise TimeoutError

        shmem.rocshmem_init()
        word, held = shmem.rocshmem_calloc(1, 8), [shmem.SymmetricBuffer(8)]
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with raises(TimeoutError):
            shmem.rocshmem_signal_wait_until_on_stream(word, shmem.ROCSHMEM_CMP_EQ, 1, 0)
        shmem.rocshmem_finalize()

    host_jobs.script(script, pes=1)


def test_finalize_ends_the_calls_of_other_threads(jobs):
    @jobs.script
    def _():
        from concurrent.futures import ThreadPoolExecutor

        def copy_for_ever():
            while True:
                buffer.put(data, len(data), 0)
                started.set()

        shmem.rocshmem_init()
        data, started = bytes(1 << 20), threading.Event()
        buffer = shmem.SymmetricBuffer(len(data))
        if shmem.rocshmem_my_pe() == 0:
            with ThreadPoolExecutor(3) as pool:
                calls = map(pool.submit, [shmem.rocshmem_barrier_all, *[copy_for_ever] * 2])
                calls = list(calls)
                started.wait()
                time.sleep(0.1)
                # PE 1 stays out of the barrier, and finalizes once these have ended.
                calls[0].add_done_callback(lambda _: os.mkdir("ended"))
                shmem.rocshmem_finalize()
            with raises(RuntimeError, "another thread has called rocshmem_finalize"):
                calls[0].result()
            for call in calls[1:]:
                with raises(RuntimeError, "rocshmem_finalize"):
                    call.result()
        else:
            while not os.path.exists("ended"):
                time.sleep(0.005)
            shmem.rocshmem_finalize()
