import numpy as np

from benchmarks.jobs.device import DEVICE, PLATFORM, noise

_METHOD = ("csr", "opencl", (PLATFORM, DEVICE))


def _detector(on_gpu, count):
    import pyFAI

    integrator = pyFAI.load(
        {
            "detector": "Eiger4M" if on_gpu else "Pilatus1M",
            "dist": 0.2,
            "poni1": 0.07,
            "poni2": 0.08,
            "wavelength": 1e-10,
        }
    )
    shape = integrator.detector.shape
    return integrator, [(100 * noise(*shape, seed=seed)).astype("int32") for seed in range(count)]


def integration(on_gpu):
    integrator, frames = _detector(on_gpu, 8)
    options = {"method": ("bbox", *_METHOD), "unit": "2th_deg"}
    return lambda: np.array([integrator.integrate1d(f, 1000, **options).intensity for f in frames])


def clipping(on_gpu):
    integrator, (frame,) = _detector(on_gpu, 1)
    options = {"method": ("no", *_METHOD), "error_model": "azimuthal", "max_iter": 5}
    return lambda: integrator.sigma_clip(frame, npt=500, **options).intensity


def median(on_gpu):
    from silx.opencl.medfilt import MedianFilter2D

    picture = noise(*(2048, 2048) if on_gpu else (200, 256))
    plan = MedianFilter2D(picture.shape, (7, 7), platformid=PLATFORM, deviceid=DEVICE)
    return lambda: plan.medfilt2d(picture)


def backprojection(on_gpu):
    from silx.opencl.backprojection import Backprojection

    sinogram = noise(*(1500, 2048) if on_gpu else (120, 256))
    plan = Backprojection(sinogram.shape, platformid=PLATFORM, deviceid=DEVICE)
    return lambda: plan.backprojection(sinogram)
