/* The dashboard's files. They hold nobody's data, so their routes are open; the page then calls the API as
 * any other client does. */
#include "api/pictures.h"

#include <string.h>

#include "src/base/embed.h"

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"

/* Each is api/web/NAME.EXTENSION. */
#define WEB_FILES(X)                                                                                         \
    X(index, html, HTML)                                                                                     \
    X(style, css, CSS)                                                                                       \
    X(icon, svg, "image/svg+xml")                                                                            \
    X(api, js, SCRIPT)                                                                                       \
    X(curves, js, SCRIPT)                                                                                    \
    X(devices, js, SCRIPT)                                                                                   \
    X(dom, js, SCRIPT)                                                                                       \
    X(downloads, js, SCRIPT)                                                                                 \
    X(field, js, SCRIPT)                                                                                     \
    X(figures, js, SCRIPT)                                                                                   \
    X(format, js, SCRIPT)                                                                                    \
    X(home, js, SCRIPT)                                                                                      \
    X(job, js, SCRIPT)                                                                                       \
    X(main, js, SCRIPT)                                                                                      \
    X(outputs, js, SCRIPT)                                                                                   \
    X(pace, js, SCRIPT)                                                                                      \
    X(picture, js, SCRIPT)                                                                                   \
    X(plot, js, SCRIPT)                                                                                      \
    X(sidebar, js, SCRIPT)                                                                                   \
    X(sweep, js, SCRIPT)                                                                                     \
    X(widgets, js, SCRIPT)

#define FILE_TEXT(name, extension, type) EMBED(web_##name##_##extension, "api/web/" #name "." #extension);
WEB_FILES(FILE_TEXT)

#define FILE_ROW(name, extension, type) {#name, #extension, type, web_##name##_##extension},
static const struct web_file {
    const char *name, *extension, *type, *text;
} web_files[] = {WEB_FILES(FILE_ROW)};

/* With trusted types and no policy to make them, the browser refuses to read any string as markup. */
static const char content_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'";

static enum status reply_text(struct exchange *x, const char *type, const char *text) {
    TRY(reply_with(x, MHD_HTTP_OK, type,
                   MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT)));
    reply_header(x, "Content-Security-Policy", "%s", content_policy);
    reply_header(x, "Cross-Origin-Opener-Policy", "same-origin");
    reply_header(x, "Referrer-Policy", "same-origin");
    /* After an upgrade, no old module may meet a new one. */
    reply_header(x, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
    return OK;
}

enum status handle_dashboard(struct exchange *x) {
    return reply_text(x, HTML, web_index_html);
}

/* The legend comes from the code that colours the pictures, so the two cannot disagree. */
static enum status reply_colour_scale(struct exchange *x) {
    double ramp[UINT8_MAX];
    for (int k = 0; k < COUNT_OF(ramp); k++) ramp[k] = k;
    return reply_array_picture(x, &(struct array){DTYPE_FLOAT64, 2, {1, COUNT_OF(ramp)}, ramp});
}

enum status handle_dashboard_file(struct exchange *x) {
    const char *name = x->captures[0], *extension = x->captures[1];
    if (strcmp(name, "scale") == 0 && strcmp(extension, "png") == 0) return reply_colour_scale(x);
    for (const struct web_file *file = web_files; file < web_files + COUNT_OF(web_files); file++)
        if (strcmp(file->name, name) == 0 && strcmp(file->extension, extension) == 0)
            return reply_text(x, file->type, file->text);
    return fail(&x->err, ERR_NOT_FOUND, "the dashboard has no file %s.%s", name, extension);
}
