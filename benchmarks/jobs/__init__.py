"""PyOpenCL programs that know nothing of focl, for the topic `unported`.

A job is a function of whether the device is a GPU, since a CPU gets smaller inputs. It sets itself
up, and returns the function that makes one pass and returns the result.
"""

JOBS = {
    "arrays.formula": "`pyopencl.array`: a formula and its sum",
    "arrays.solver": "`pyopencl.array`: conjugate gradients",
    "arrays.selection": "`pyopencl.array`: upload, select, scan and download",
    "imaging.convolution": "gputools: 3-D convolution",
    "imaging.denoising": "gputools: non-local means",
    "imaging.rotation": "gputools: rotating and blurring a volume",
    "beamline.integration": "pyFAI: integrating 8 frames",
    "beamline.clipping": "pyFAI: sigma clipping",
    "beamline.median": "silx: 7×7 median filter",
    "beamline.backprojection": "silx: back-projection",
    "generated.filtering": "Reikna: filtering by FFT",
    "generated.product": "Reikna: matrix product",
    "generated.stencil": "loopy: 50 steps of a stencil",
    "generated.elements": "loopy: a matrix for each element of a mesh",
    "tutorials.addition": "a tutorial's vector addition",
    "tutorials.heat": "a tutorial's heat equation",
    "tutorials.careful": "careful PyOpenCL: 2,000 short launches",
}
