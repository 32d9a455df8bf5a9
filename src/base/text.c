#include "src/base/text.h"

#include <iconv.h>
#include <string.h>

int span_starts(struct span span, const char *prefix, size_t length) {
    return (size_t)span_size(span) >= length && memcmp(span.at, prefix, length) == 0;
}

enum status text_to_utf8(struct arena *arena, struct span *text) {
    if (SPAN_STARTS(*text, "\xef\xbb\xbf")) text->at += 3;
    if (!SPAN_STARTS(*text, "\xff\xfe") && !SPAN_STARTS(*text, "\xfe\xff")) return OK;
    size_t left = (size_t)span_size(*text), room = left / 2 * 3;
    char *converted, *from = (char *)text->at;
    TRY(ALLOC(arena, converted, (int64_t)room));
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) return fail_errno(arena->pool->err, "cannot convert from UTF-16");
    char *to = converted;
    size_t result = iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    if (result == (size_t)-1)
        return fail(arena->pool->err, ERR_INVALID,
                    "the text is marked as UTF-16, but byte %td is not; save it as UTF-8", from - text->at);
    *text = (struct span){converted, to};
    return OK;
}
