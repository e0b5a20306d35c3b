// One work-item for each element. Without contraction, each operation rounds as NumPy's does.
#pragma OPENCL FP_CONTRACT OFF

kernel void NAME(PARAMETERS) {
#ifdef LOOPS
    // Some drivers' ids end at 2^31, so a work-item of a very large array takes several elements.
    LOOPS {
        IDS
        BODY;
    }
#else
    IDS
    if (IS_INSIDE) {
        BODY;
    }
#endif
}
