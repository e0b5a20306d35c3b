"""The device that PYOPENCL_CTX names as "platform:device", for libraries that choose their own."""

import os

import numpy as np
import pyopencl as cl

PLATFORM, DEVICE = map(int, os.environ["PYOPENCL_CTX"].split(":"))


def is_gpu():
    return bool(cl.get_platforms()[PLATFORM].get_devices()[DEVICE].type & cl.device_type.GPU)


def new_queue():
    return cl.CommandQueue(cl.create_some_context(interactive=False))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)
