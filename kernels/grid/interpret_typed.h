/* The interpreter's loops in one precision. interpret.c includes it with `number` and TYPED(name) defined. */

/* One function for each operation keeps each loop simple enough to vectorise. */
#define CHEAP_LOOP(name, operands, value) VECTORISED OPERATION_LOOP(name, operands, value)
#define OPERATION_LOOP(name, operands, value)                                                                \
    static void TYPED(name##_loop)(void *untyped_out, const struct operand in[3], int count) {               \
        const number *as = in[0].at, *bs = in[1].at, *cs = in[2].at;                                         \
        const int a_step = in[0].step, b_step = in[1].step, c_step = in[2].step;                             \
        for (number *out = untyped_out; count > 0;                                                           \
             count -= GROUP, out += GROUP, as += a_step, bs += b_step, cs += c_step) {                       \
            _Pragma("GCC ivdep") for (int i = 0; i < GROUP; i++) {                                           \
                const number a = as[i], b = bs[i], c = cs[i];                                                \
                (void)b, (void)c;                                                                            \
                out[i] = (number)(value);                                                                    \
            }                                                                                                \
        }                                                                                                    \
    }
CHEAP_OPERATIONS(CHEAP_LOOP)
COSTLY_OPERATIONS(OPERATION_LOOP)

#define LOOP_ENTRY(name, operands, value) [OP_##name] = TYPED(name##_loop),
static operation_loop *const TYPED(loops)[OP_COUNT] = {OPERATIONS(LOOP_ENTRY)};

static void TYPED(copy)(void *untyped_out, struct plane from, int64_t first, int count) {
    number *out = untyped_out;
    if (from.is_narrow == (sizeof *out < sizeof(double)))
        memcpy(out, (const number *)from.values + first, sizeof *out * (size_t)count);
    else
        for (int i = 0; i < count; i++) out[i] = (number)state_get(from.values, from.is_narrow, first + i);
}

static void TYPED(ramp)(void *untyped_out, double first, int rise, int count) {
    number *out = untyped_out;
    if (rise == 0)
        for (int i = 0; i < count; i++) out[i] = (number)first;
    else
        for (int i = 0; i < count; i++) out[i] = (number)(first + i);
}

static const struct precision TYPED(precision) = {sizeof(number), TYPED(loops), TYPED(copy), TYPED(ramp)};

#undef number
#undef TYPED
