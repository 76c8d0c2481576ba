"""Image filters."""

import numpy as np

from benchmarks.program import Array, Program, program


def photo(rows: int, columns: int) -> Array:
    return np.random.default_rng(0).integers(0, 256, (rows, columns, 3), dtype=np.uint8)


def correlate(image: Array, kernel: Array) -> Array:
    rows, columns = image.shape
    padded = np.pad(image, len(kernel) // 2, mode="edge")
    result = np.zeros_like(image)
    for i in range(kernel.shape[0]):
        for j in range(kernel.shape[1]):
            result += kernel[i, j] * padded[i : i + rows, j : j + columns]
    return result


def sobel_edges(rgb: Array) -> Array:
    grey = 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]
    kernel = np.array([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]])
    magnitude: Array = np.sqrt(correlate(grey, kernel) ** 2 + correlate(grey, kernel.T) ** 2)
    return np.clip(magnitude, 0, 255).astype(np.uint8)


@program("sobel", "varied")
def build_sobel(scale: int) -> Program:
    return Program(sobel_edges, (photo(600 * scale, 800),))


def bilateral_filter(image: Array, radius: int, sigma_space: float, sigma_value: float) -> Array:
    rows, columns = image.shape
    padded = np.pad(image, radius, mode="reflect")
    total, weights = np.zeros_like(image), np.zeros_like(image)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = padded[radius + dy : radius + dy + rows, radius + dx : radius + dx + columns]
            distance = (dx * dx + dy * dy) / (2 * sigma_space**2)
            weight = np.exp(-distance - (shifted - image) ** 2 / (2 * sigma_value**2))
            total += weight * shifted
            weights += weight
    return total / weights


@program("bilateral", "varied")
def build_bilateral(scale: int) -> Program:
    return Program(bilateral_filter, (photo(400 * scale, 400)[..., 0].astype(np.float32) / 255, 3, 2.0, 0.3))


def resize_bilinear(image: Array, rows: int, columns: int) -> Array:
    y = np.linspace(0, image.shape[0] - 1, rows)[:, None]
    x = np.linspace(0, image.shape[1] - 1, columns)[None, :]
    top = np.minimum(y.astype(np.int64), image.shape[0] - 2)
    left = np.minimum(x.astype(np.int64), image.shape[1] - 2)
    down, across = (y - top)[..., None], (x - left)[..., None]
    upper = image[top, left] * (1 - across) + image[top, left + 1] * across
    lower = image[top + 1, left] * (1 - across) + image[top + 1, left + 1] * across
    blended: Array = upper * (1 - down) + lower * down
    return blended.astype(image.dtype)


@program("resize", "varied")
def build_resize(scale: int) -> Program:
    return Program(resize_bilinear, (photo(300 * scale, 400), 450 * scale, 600))
