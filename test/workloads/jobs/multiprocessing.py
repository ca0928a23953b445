#!/usr/bin/python3 -IB
"""Pools, locks, a manager and shared memory, with each way of starting a process."""

import multiprocessing
from multiprocessing.shared_memory import SharedMemory


def square(number):
    return number * number


def work(number, counter, table, memory_name):
    for _ in range(1000):
        with counter.get_lock():
            counter.value += 1
    table[number] = square(number)
    memory = SharedMemory(memory_name)
    memory.buf[number] = 100 + number
    memory.close()


def exercise(method):
    context = multiprocessing.get_context(method)
    with context.Pool(2) as pool:
        print(method, "pool:", sum(pool.map(square, range(1000))))

    memory = SharedMemory(create=True, size=3)
    with context.Manager() as manager:
        counter, table = context.Value("i"), manager.dict()
        workers = [context.Process(target=work, args=(number, counter, table, memory.name))
                   for number in range(3)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        print(method, "exit codes:", [worker.exitcode for worker in workers])
        print(method, "shared:", counter.value, sorted(table.items()), list(memory.buf))
    memory.close()
    memory.unlink()


if __name__ == "__main__":
    for start_method in "fork", "spawn", "forkserver":
        exercise(start_method)
