import numpy as np

from examples import lattice_boltzmann as example


def run(peer, solid, velocity, steps):
    ny, nx = solid.shape
    program = peer.build(example.KERNELS.read_text("utf-8-sig"))
    start = peer.kernel(program, "start", [np.int32, np.int32, None, None])
    advance = peer.kernel(program, "advance", [np.int32, np.int32, np.float32, None, None, None])
    measure = peer.kernel(program, "measure", [np.int32, np.int32, None, None])
    queue, (size, group) = peer.queue, peer.grid(nx, ny)
    walls, u = peer.upload(solid), peer.upload(velocity)
    f, f_next = peer.empty(9 * nx * ny * 4), peer.empty(9 * nx * ny * 4)

    start(queue, size, group, nx, ny, u, f)
    for _ in range(steps):
        advance(queue, size, group, nx, ny, example.OMEGA, walls, f, f_next)
        f, f_next = f_next, f
    measure(queue, size, group, nx, ny, f, u)
    return peer.download(u, np.empty_like(velocity))
