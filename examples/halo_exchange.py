"""Heat spreading over a plate that is cut into one strip per MPI rank. Shows profiles under MPI.

mpiexec -n 2 python examples/halo_exchange.py
focl report halo.rank0.json halo.rank1.json -o halo.json
"""

import numpy as np
from mpi4py import MPI

import focl

SOURCE = """
kernel void diffuse(int width, global const float *old, global float *next) {
    int x = get_global_id(0), y = get_global_id(1);
    int at = y * width + x;
    int left = y * width + (x + width - 1) % width, right = y * width + (x + 1) % width;
    next[at] = 0.2f * (old[at] + old[left] + old[right] + old[at - width] + old[at + width]);
}"""


def run(dev, comm, prof, strip, steps):
    """This rank's strip after `steps` steps. The plate wraps around at its edges."""
    rows, width = strip.shape
    diffuse = dev.compile(SOURCE).diffuse
    # The first and the last row are the halo: copies of the neighbours' edge rows.
    old = dev.array(np.pad(strip, ((1, 1), (0, 0))), name="plate")
    new = dev.empty(old.shape, "float32", name="plate")
    above, below = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    received = np.empty((1, width), "float32")

    for _ in range(steps):
        with prof.span("exchange halos"):
            comm.Sendrecv(old[1:2].numpy(), above, recvbuf=received, source=below)
            old[-1:].write(received)
            comm.Sendrecv(old[-2:-1].numpy(), below, recvbuf=received, source=above)
            old[:1].write(received)
        diffuse[width, 1 : rows + 1](width, old, new)
        old, new = new, old
    return old[1:-1].numpy()


def reference(plate, steps):
    for _ in range(steps):
        neighbours = sum(np.roll(plate, shift, axis) for shift in (-1, 1) for axis in (0, 1))
        plate = 0.2 * (plate + neighbours)
    return plate


def main():
    comm, steps = MPI.COMM_WORLD, 50
    plate = np.random.default_rng(0).random((601, 500), "float32")
    dev = focl.device()  # Ranks on one machine take turns through its devices.
    with dev.profile() as prof:
        prof.align(comm)
        strip = run(dev, comm, prof, np.array_split(plate, comm.size)[comm.rank], steps)
    print(f"Saved {prof.save('halo.json')}")

    strips = comm.gather(strip)
    if comm.rank == 0:
        np.testing.assert_allclose(np.concatenate(strips), reference(plate, steps), rtol=1e-4)
        print(f"{comm.size} strips after {steps} steps. NumPy agrees.")


if __name__ == "__main__":
    main()
