// From a detector's raw frame to a map of its edges. Pixels past a border repeat the nearest one.

#define RADIUS 4

float pixel(global const float *image, int width, int height, int x, int y) {
    return image[clamp(y, 0, height - 1) * width + clamp(x, 0, width - 1)];
}

kernel void calibrate(int width, int height, global const ushort *raw, global const float *dark,
                      global const float *gain, global float *out) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;

    int i = y * width + x;
    out[i] = (raw[i] - dark[i]) * gain[i];
}

// One pass of a separable blur, along the direction (dx, dy).
kernel void blur(int width, int height, int dx, int dy, constant float *weights,
                 global const float *image, global float *out) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;

    float sum = 0;
    for (int k = -RADIUS; k <= RADIUS; k++)
        sum += weights[k + RADIUS] * pixel(image, width, height, x + k * dx, y + k * dy);
    out[y * width + x] = sum;
}

kernel void sobel(int width, int height, global const float *image, global float *out) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;

    float across = 0, down = 0;
    for (int j = -1; j <= 1; j++)
        for (int i = -1; i <= 1; i++) {
            float value = pixel(image, width, height, x + i, y + j);
            across += i * (2 - j * j) * value;
            down += j * (2 - i * i) * value;
        }
    out[y * width + x] = sqrt(across * across + down * down);
}
