"""The wheel finds its own network plugin."""


def test_a_ring_across_nodes(jobs):
    def program():
        os.environ["ROCSHMEM_BOOTSTRAP_HOSTID"] = "aab"[int(os.environ["OMPI_COMM_WORLD_RANK"])]
        shmem.rocshmem_init()
        me = shmem.rocshmem_my_pe()
        inbox, received = shmem.SymmetricBuffer(9), bytearray(9)
        near = [pe for pe in range(3) if shmem.rocshmem_ptr(inbox, pe)]
        assert near == ([2] if me == 2 else [0, 1])
        inbox.put(b"from PE %d" % me, 9, (me + 1) % 3)
        shmem.rocshmem_barrier_all()
        shmem.rocshmem_getmem(received, inbox, 9, (me + 2) % 3)
        assert received == b"from PE %d" % ((me + 1) % 3)
        shmem.rocshmem_finalize()

    jobs.script(program, pes=3, launcher="mpirun", ROCSHMEM_BACKEND="ro")
