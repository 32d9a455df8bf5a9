"""The models that grid.py times, as requests. They are those that the peers run."""

import numpy as np


def request(equations, shape, precision, dt, **more):
    initial = dict.fromkeys(equations, "0.2 + 0.3*random()")
    fields = {"shape": shape, "precision": precision, "equations": equations, "initial": initial, "dt": dt}
    return {"kind": "reaction_diffusion", **fields, **more}


def gray_scott(shape, precision, **more):
    equations = {"u": "Du*laplace(u) - u*v*v + F*(1 - u)", "v": "Dv*laplace(v) + u*v*v - (F + k)*v"}
    parameters = {"Du": 0.16, "Dv": 0.08, "F": 0.035, "k": 0.06}
    return request(equations, shape, precision, 1 if len(shape) < 3 else 0.5, parameters=parameters, **more)


def plants(species, shape, precision, **more):
    equations = {
        "P[i]": "10*uptake[i] - 0.25*P[i] + 0.025*laplace(P[i])",
        "W": "soak - sum(i, uptake[i]) - 0.2*W + 0.025*laplace(W)",
        "O": "1 - soak + 25*laplace(O)",
    }
    define = {
        "uptake[i]": "g[i]*W/(W + 5)*P[i]",
        "total": "sum(i, P[i])",
        "soak": "0.2*O*(total + 1)/(total + 5)",
    }
    parameters = {"g": np.linspace(0.045, 0.055, species).tolist()}
    return request(
        equations,
        shape,
        precision,
        0.005,
        indices={"i": species},
        define=define,
        parameters=parameters,
        **more,
    )
