#include "kernels/grid/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "src/base/embed.h"

EMBED(mix_header, "src/base/mix.h");
EMBED(overlap_header, "kernels/overlap.h");
EMBED(stage_header, "kernels/grid/stage.h");
EMBED(common_text, "kernels/grid/generated_common.cuh");
EMBED(stage_text, "kernels/grid/generated_stage.cuh");
EMBED(blocked_text, "kernels/grid/generated_blocked.cuh");
EMBED(march_text, "kernels/grid/generated_march.cuh");
EMBED(patch_text, "kernels/grid/generated_patch.cuh");
EMBED(prism_text, "kernels/grid/generated_prism.cuh");
EMBED(tile_text, "kernels/grid/generated_tile.cuh");

#define OPERATION_TEXT(name, operands, value) [OP_##name] = {#name, #value},
static const struct { const char *name, *value; } operations[OP_COUNT] = {OPERATIONS(OPERATION_TEXT)};

/* A float32 kernel whose time-dependent values need constants in float64 gets a second set of them. */
static int wide_constants_start(const struct grid *grid) {
    const struct program *program = grid->slopes;
    for (int32_t k = 0; k < program->length && grid->is_narrow; k++)
        if (program->code[k].op == OP_TIME || program->code[k].op == OP_STEP_LENGTH)
            return program->constants;
    return 0;
}

int grid_constants(const struct grid *grid, union scalar *scalars) {
    const struct program *program = grid->slopes;
    int wide_start = wide_constants_start(grid);
    for (const struct instruction *now = program->code; scalars && now < program->code + program->length;
         now++) {
        if (now->op != OP_CONSTANT) continue;
        scalars[wide_start + now->which].wide = now->value;
        if (grid->is_narrow) scalars[now->which] = (union scalar){.narrow = (float)now->value};
    }
    return wide_start + program->constants;
}

static void operand_print(FILE *out, const struct grid *grid, int32_t index, bool is_wide) {
    const struct instruction *operand = &grid->slopes->code[index];
    const char *type = is_wide ? "double" : "number";
    if (operand->op == OP_LITERAL)
        fprintf(out, "(%s)%a", type, operand->value);
    else if (operand->op == OP_CONSTANT && is_wide)
        fprintf(out, "constants.at[%d].wide", wide_constants_start(grid) + operand->which);
    else if (operand->op == OP_CONSTANT)
        fprintf(out, "weight(constants.at[%d])", operand->which);
    else
        fprintf(out, "(%s)v%d", type, index);
}

static void instruction_print(FILE *out, const struct grid *grid, int32_t index) {
    const struct instruction *now = &grid->slopes->code[index];
    const int8_t *by = now->offset.along;
    bool is_wide = !(now->depends & ON_CELL);
    if (now->op == OP_LITERAL || now->op == OP_CONSTANT) return;
    if (now->op != OP_OUTPUT) fprintf(out, "const %s v%d = ", is_wide ? "double" : "number", index);
    switch (now->op) {
    case OP_TIME: fputs("(now.time", out); break;
    case OP_STEP_LENGTH: fputs("(now.length", out); break;
    case OP_FIELD: fprintf(out, "cell.field(%d, %d, %d, %d", now->which, by[0], by[1], by[2]); break;
    case OP_MAP: fprintf(out, "cell.map(%d", now->which); break;
    case OP_POSITION: fprintf(out, "cell.position(%d, %d", now->which, by[now->which]); break;
    case OP_AT_EDGE: fprintf(out, "cell.at_edge(%d, %d", now->which, (int)now->value); break;
    case OP_NOISE: fprintf(out, "cell.noise(%d, now.step", now->which); break;
    case OP_OUTPUT: fprintf(out, "cell.output(%d, ", now->which); break;
    default: fprintf(out, "OP_%s(", operations[now->op].name);
    }
    for (int k = 0; k < operation_operands(now->op); k++) {
        if (k) fputs(", ", out);
        operand_print(out, grid, now->in[k], is_wide);
    }
    fputs(");\n", out);
}

static void slopes_print(FILE *out, const struct grid *grid) {
    static const char *const parameters[] = {"", "a", "a, b", "a, b, c"};
    for (enum operation op = OP_OUTPUT + 1; op < OP_COUNT; op++)
        fprintf(out, "#define OP_%s(%s) (%s)\n", operations[op].name, parameters[operation_operands(op)],
                operations[op].value);
    fputs("template <class Cell> __device__ __forceinline__ void slopes(const struct constants &constants, "
          "const struct moment &now, Cell &cell) {\n",
          out);
    for (int32_t k = 0; k < grid->slopes->length; k++) instruction_print(out, grid, k);
    fputs("}\n", out);
}

int stage_cells(const struct grid *grid) {
    enum { LARGE_GRID = 1 << 20, BYTES_IN_FLIGHT = 64 };
    if (grid->cells < LARGE_GRID || grid->extent[grid->extent[2] > 1 ? 2 : 1] < 16 || grid->stage_count == 0)
        return 1;
    int64_t cell_bytes = grid_state_bytes(grid) / grid->cells;
    if (grid->stage_count > 1) cell_bytes *= 2;
    return cell_bytes * 4 <= BYTES_IN_FLIGHT ? 4 : cell_bytes * 2 <= BYTES_IN_FLIGHT ? 2 : 1;
}

/* The most on a multiprocessor that leave a thread the registers it needs. */
static int stage_blocks(const struct grid *grid) {
    enum { SMALL_GRID = 1 << 15 }; /* leaves multiprocessors with a block at most */
    if (grid->cells <= SMALL_GRID) return 1;
    int64_t words = grid_state_bytes(grid) / grid->cells / 4, registers = 30 + words * 5 / 2;
    if (grid->slopes->length > 60 || grid->stage_count == 0) registers = MAX(registers, 64);
    return (int)MAX(1, MULTIPROCESSOR_REGISTERS / STAGE_THREADS / MAX(registers, 40));
}

char *grid_source(const struct grid *grid, const struct tiling *tiling, int architecture) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) return NULL;
    int constants = grid_constants(grid, NULL);
    struct reach reach = reach_of(grid);
    fprintf(out,
            "// sm_%d\ntypedef %s number;\n#define PRECISION %s\n#define CONSTANTS_BY_VALUE %d\n"
            "enum { FIELDS = %d, MAPS = %d, STAGES = %d, EXTRAS = %d, USES_CLOCK = %d, HAS_Z = %d };\n",
            architecture, grid->is_narrow ? "float" : "double", grid->is_narrow ? "narrow" : "wide",
            constants > CONSTANTS_BY_VALUE_MAX ? 0 : constants, grid->slopes->outputs, grid->map_count,
            grid->stage_count, grid->extras, grid->slopes->uses_clock, grid->extent[2] > 1);
    if (tiling->steps)
        fprintf(
            out,
            "enum { COLUMNS = %d, ROWS = %d, WARPS = %d, BLOCKS = %d, IS_ALIGNED = %d, REACHES_Y = %d };\n"
            "#define REACHES(field, axis) ((axis ? %uU : %uU) >> (field) & 1)\n",
            tiling->columns, tiling->rows, tiling->warps, tiling->blocks, tiling_is_aligned(grid, tiling),
            reach.along[1] != 0, reach.along[1], reach.along[0]);
    if (tiling->bands) fprintf(out, "enum { STEPS = %d };\n", tiling->steps);
    if (!tiling->steps)
        fprintf(out, "enum { THREADS = %d, BLOCKS = %d, CELLS = %d };\n", STAGE_THREADS, stage_blocks(grid),
                stage_cells(grid));
    fputs(mix_header, out);
    fputs(overlap_header, out);
    fputs(stage_header, out);
    fputs(common_text, out);
    slopes_print(out, grid);
    if (tiling->steps) fputs(blocked_text, out);
    bool has_z = grid->extent[2] > 1, marches = tiling->bands && !has_z;
    if (tiling->steps && !marches) fputs(patch_text, out);
    fputs(!tiling->steps ? stage_text : marches ? march_text : has_z ? prism_text : tile_text, out);
    if (fclose(out) == 0) return text;
    free(text);
    return NULL;
}
