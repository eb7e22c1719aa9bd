from concurrent.futures import ThreadPoolExecutor

import torch

from sparsepet_clinical.tomography.threads import parallel_map


def test_workers_are_serial_and_every_other_thread_keeps_its_setting():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert parallel_map(lambda i: (i, torch.get_num_threads()), range(20)) == [(i, 1) for i in range(20)]
        with ThreadPoolExecutor(1) as pool:
            assert (torch.get_num_threads(), pool.submit(torch.get_num_threads).result()) == (3, 3)
    finally:
        torch.set_num_threads(before)
