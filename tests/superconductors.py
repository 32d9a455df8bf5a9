"""The Eliashberg equations in NumPy, term by term, and what their tests share."""

import numpy as np
import scipy.signal

from grids import Run

KELVIN = 0.08617333262


def solved(daemon, mode, **fields):
    return Run(daemon, "eliashberg", mode=mode, **fields)


def einstein(energy, coupling):
    return {"einstein": energy, "lambda": coupling}


def frequencies(temperature, count):
    return (2 * np.arange(count) + 1) * np.pi * temperature


def trapezoid_weights(x):
    return np.diff(np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]])


def convolved(g, v, sign):
    n = len(v)
    return scipy.signal.convolve(np.r_[g[n - 1 : 0 : -1], g[: 2 * n]], np.r_[sign * v[::-1], v], "valid")


def z_chi_step(temperature, g, x, kernel, z, chi):
    w, c, e = frequencies(temperature, len(z)), trapezoid_weights(x), np.r_[0, (x + chi)[1:]]
    green = 1 / ((w * z)[:, None] ** 2 + e**2)
    return (
        1 + 2 * temperature / w * convolved(g, w * z * (green @ c), -1),
        kernel @ (c * 2 * temperature * e * green.sum(0)),
    )


def couplings(a2f, temperature, count):
    energy, share = np.atleast_1d(a2f["einstein"]), np.atleast_1d(a2f["lambda"])
    return (
        share * energy**2 / (energy**2 + (2 * np.pi * temperature * np.arange(2 * count)[:, None]) ** 2)
    ).sum(1)


def flat_step(a2f, mu_star, temperature, delta):
    """Z and Delta after one plain iteration at constant DOS."""
    w, g = frequencies(temperature, len(delta)), couplings(a2f, temperature, len(delta))
    root = np.hypot(w, delta)
    z = 1 + np.pi * temperature / w * convolved(g, w / root, -1)
    return z, np.pi * temperature * convolved(g - mu_star, delta / root, 1) / z


def flat_eigenvalue(a2f, mu_star, temperature, count):
    w, g, n = frequencies(temperature, count), couplings(a2f, temperature, count), np.arange(count)
    q = np.sqrt(np.pi * temperature / (w + np.pi * temperature * convolved(g, np.ones(count), -1)))
    return np.linalg.eigvalsh(
        q[:, None] * (g[abs(n[:, None] - n)] + g[n[:, None] + n + 1] - 2 * mu_star) * q
    )[-1]
