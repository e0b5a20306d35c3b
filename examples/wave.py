"""Sound in a layered box. Shows views of planes, reductions, and checkpoints."""

import tempfile
from pathlib import Path

import numpy as np

import focl

KERNELS = Path(__file__).with_suffix(".cl")
COURANT = 0.5


class Wave:
    """The fields have a layer of ghost cells, which mirror the walls."""

    def __init__(self, dev, speed, older, now):
        self.step_wave = dev.compile(KERNELS, defines={"real": now.dtype}).step_wave
        self.speed, self.older, self.now = map(dev.array, (speed, older, now))
        self.courant2 = (COURANT * self.speed / self.speed.max()) ** 2

    def advance(self, steps):
        nz, ny, nx = self.now.shape
        inside = self.step_wave[1 : nx - 1, 1 : ny - 1, 1 : nz - 1]
        for _ in range(steps):
            mirror_walls(self.now)
            inside(nx, ny, self.courant2, self.now, self.older)
            focl.swap(self.now, self.older)

    def save(self, path):
        np.savez(path, speed=self.speed.numpy(), older=self.older.numpy(), now=self.now.numpy())

    @classmethod
    def load(cls, dev, path):
        with np.load(path) as fields:
            return cls(dev, **fields)


def mirror_walls(field):
    """This works on a device array and on a NumPy array alike."""
    field[0], field[-1] = field[1], field[-2]
    field[:, 0], field[:, -1] = field[:, 1], field[:, -2]
    field[..., 0], field[..., -1] = field[..., 1], field[..., -2]


def problem(nx, ny, nz):
    """A pulse at rest, above a layer in which sound is faster."""
    z, y, x = np.ogrid[:nz, :ny, :nx]
    pulse = np.exp(-((x - nx / 2) ** 2 + (y - ny / 2) ** 2 + (z - nz / 3) ** 2) / 9)
    speed = np.broadcast_to(np.where(z < nz / 2, 1500, 2500), pulse.shape)
    return [each.astype("float32") for each in (speed, pulse, pulse)]


def reference(speed, older, now, steps):
    older, now, courant2 = older.copy(), now.copy(), (COURANT * speed / speed.max()) ** 2
    for _ in range(steps):
        mirror_walls(now)
        around = sum(np.roll(now, shift, axis) for shift in (1, -1) for axis in range(3))
        older, now = now, 2 * now - older + courant2 * (around - 6 * now)
    return now


def main():
    dev, fields = focl.device(), problem(41, 37, 45)
    wave = Wave(dev, *fields)
    wave.advance(40)
    with tempfile.TemporaryDirectory() as folder:
        wave.save(checkpoint := Path(folder, "wave.npz"))
        resumed = Wave.load(dev, checkpoint)
    for each in (wave, resumed):
        each.advance(40)
    assert (wave.now == resumed.now).all()

    inside = np.s_[1:-1, 1:-1, 1:-1]
    expected = reference(*fields, 80)[inside]
    np.testing.assert_allclose(wave.now[inside].numpy(), expected, atol=1e-5)
    loudness = abs(wave.now[inside]).max(axis=(1, 2))
    print(f"After 80 steps, plane {loudness.argmax()} is the loudest, at {loudness.max():.4f}.")
    print("The run from the checkpoint has the same bits. NumPy agrees.")


if __name__ == "__main__":
    main()
