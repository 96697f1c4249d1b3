"""External sources that a spawned worker can import."""

import os
import pickle

import numpy as np


def counting(info):
    if info.idx_in_epoch >= 7:
        raise StopIteration
    return np.int64([info.epoch_idx, info.idx_in_epoch]), np.int64(os.getpid())


def generating():
    for step in range(2):
        yield np.int64([[0, 3 * step + row] for row in range(3)]), np.int64([os.getpid()] * 3)


class KeywordPickler:
    @staticmethod
    def dumps(value, *, tag):
        return tag + pickle.dumps(value)

    @staticmethod
    def loads(data, *, skip):
        return pickle.loads(data[skip:])
