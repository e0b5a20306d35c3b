import numpy as np

from examples import nbody as example


def run(peer, bodies, velocities, steps):
    n = len(bodies)
    program = peer.build(example.KERNELS.read_text("utf-8-sig"))
    kick = peer.kernel(program, "kick", [np.int32, np.float32, np.float32, None, None])
    drift = peer.kernel(program, "drift", [np.int32, np.float32, None, None])
    queue, (size, group) = peer.queue, peer.grid(n)
    body, velocity = peer.upload(bodies), peer.upload(velocities)

    for _ in range(steps):
        kick(queue, size, group, n, example.DT, example.SOFTENING, body, velocity)
        drift(queue, size, group, n, example.DT, velocity, body)
    return peer.download(body, np.empty_like(bodies))
