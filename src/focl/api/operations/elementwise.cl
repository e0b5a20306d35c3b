// One work-item for each element. Without contraction, each operation rounds as NumPy's does.
#pragma OPENCL FP_CONTRACT OFF

kernel void NAME(PARAMETERS) {
    IDS
    if (IS_INSIDE) {
        BODY;
    }
}
