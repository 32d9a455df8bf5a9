/* MINRES (Paige and Saunders), for a symmetric matrix and a definite preconditioner. It minimises the
 * residual in the preconditioner's norm, so the residual itself is carried along for the stopping test.
 *
 * y and z are the last two Lanczos vectors, unnormalised; p is M⁻¹z / beta; u and w are the last two
 * directions. Start with z = r, beta = √(z·M⁻¹z), p, phi_bar = beta, cosine = -1, and the rest 0. */
#pragma once

#include "kernels/method.h"

BODY real minres_lag(const struct krylov_state *s) {
    return s->minres.beta_before != 0 ? s->beta / s->minres.beta_before : 0;
}

/* q = A p;  alpha = p·(q - lag y) */
PHASE(minres_project) {
    return terms_of(at.p * (at.q - minres_lag(s) * at.y), 0, 0);
}

BODY void minres_project_then(struct krylov_state *s, struct terms totals) {
    s->alpha = totals.term[0];
}

PHASE(minres_lanczos) {
    v->z[i] = at.q - minres_lag(s) * at.y - s->alpha / s->beta * at.z;
    v->y[i] = at.z;
    return terms_of(0, 0, 0);
}

/* q = M⁻¹z. The next Givens rotation extends the QR factors of the tridiagonal matrix. */
PHASE(minres_rotate) {
    return terms_of(at.z * at.q, 0, 0);
}

BODY void minres_rotate_then(struct krylov_state *s, struct terms totals) {
    s->minres.beta_before = s->beta;
    s->beta = sqrt(larger(0, totals.term[0]));
    double gamma_bar = s->minres.sine * s->minres.delta_bar - s->minres.cosine * s->alpha;
    s->minres.delta = s->minres.cosine * s->minres.delta_bar + s->minres.sine * s->alpha;
    s->minres.epsilon_before = s->minres.epsilon;
    s->minres.epsilon = s->minres.sine * s->beta;
    s->minres.delta_bar = -s->minres.cosine * s->beta;
    s->minres.gamma = hypot(gamma_bar, s->beta);
    /* This is ‖A r‖ / ‖r‖. Once it is this small beside ‖A‖, r is a null vector, and going on would blow x
     * up. */
    s->minres.norm = larger(s->minres.norm, hypot(s->alpha, s->beta));
    if (!(hypot(gamma_bar, s->minres.delta_bar) > 1e-7 * s->minres.norm)) {
        s->stop = STOP_BREAKDOWN;
        return;
    }
    s->minres.cosine = gamma_bar / s->minres.gamma;
    s->minres.sine = s->beta / s->minres.gamma;
    s->minres.phi = s->minres.cosine * s->minres.phi_bar;
    s->minres.phi_bar *= s->minres.sine;
}

PHASE(minres_step) {
    real direction = (at.p - s->minres.epsilon_before * at.u - s->minres.delta * at.w) / s->minres.gamma;
    real r = s->minres.sine * s->minres.sine * at.r - s->minres.phi / s->minres.gamma * at.z;
    v->u[i] = at.w;
    v->w[i] = direction;
    v->x[i] = at.x + s->minres.phi * direction;
    v->r[i] = r;
    v->p[i] = s->beta > 0 ? at.q / s->beta : 0;
    return terms_of(r * r, (at.weight * r) * (at.weight * r), 0);
}

BODY void minres_step_then(struct krylov_state *s, struct terms totals) {
    iteration_end(s, totals.term[0], totals.term[1]);
    if (!s->stop && s->beta == 0) s->stop = STOP_BREAKDOWN;
}

#define minres_PHASES(UPDATE, SUM, PRODUCT, PRECONDITION)                                                    \
    PRODUCT(minres, minres_project, 1, p, q)                                                                 \
    UPDATE(minres, minres_lanczos)                                                                           \
    PRECONDITION(z, q)                                                                                       \
    SUM(minres, minres_rotate, 1)                                                                            \
    SUM(minres, minres_step, 2)
