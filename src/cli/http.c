/* Calls to the daemon, over one connection. */
#include "src/cli/cli.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "config.h"
#include "src/base/clock.h"

#define DEFAULT_URL "http://127.0.0.1:8470"
/* A daemon that has never been reached is more likely absent than restarting. */
#define FIRST_RETRY_SECONDS 10.0
#define RETRY_SECONDS 300.0
#define PAUSE_SECONDS_MIN 0.05
#define PAUSE_SECONDS_MAX 1.0
#define BAR_AFTER_SECONDS 0.1
enum { CONNECT_SECONDS = 10, SILENCE_SECONDS = 600, BUFFER_BYTES = 512 << 10 };

struct transfer {
    struct cli *cli;
    struct call *call;
    FILE *text;
    double began;
    int64_t to_skip; /* what an earlier try has saved, if the daemon starts from the top again */
    int write_errno;
};

static bool host_is_loopback(const char *authority) {
    static const char *const hosts[] = {"localhost", "127.0.0.1", "[::1]"};
    for (int k = 0; k < COUNT_OF(hosts); k++)
        if (strncasecmp(authority, hosts[k], strlen(hosts[k])) == 0 &&
            strchr(":/", authority[strlen(hosts[k])]))
            return true;
    return false;
}

enum status http_open(struct cli *cli) {
    const char *url = cli->url ? cli->url : DEFAULT_URL, *mark = strstr(url, "://");
    bool is_loopback = host_is_loopback(mark ? mark + strlen("://") : url);
    if (mark && strncasecmp(url, "http://", strlen("http://")) != 0 &&
        strncasecmp(url, "https://", strlen("https://")) != 0)
        return fail(&cli->err, ERR_INVALID, "the daemon's URL must start with http:// or https://, and is %s",
                    url);
    cli->base = text_of("%s%s", mark ? "" : is_loopback ? "http://" : "https://", url);
    for (char *end = strchr(cli->base, 0); end[-1] == '/';) *--end = 0;
    cli->curl = curl_easy_init();
    if (!cli->curl) return fail(&cli->err, ERR_INTERNAL, "cannot start libcurl");
    cli->avoids_proxy = is_loopback;
    return OK;
}

void http_close(struct cli *cli) {
    curl_easy_cleanup(cli->curl);
    free(cli->base);
}

void call_release(struct call *call) {
    json_decref(call->reply);
    call->reply = NULL;
}

static long http_status(const struct cli *cli) {
    long status = 0;
    curl_easy_getinfo(cli->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context) {
    struct transfer *transfer = context;
    struct download *download = transfer->call->download;
    long status = http_status(transfer->cli);
    if (!download || status / 100 != 2) return fwrite(bytes, size, count, transfer->text);
    size_t skipped = status == 206 ? 0 : (size_t)MIN(transfer->to_skip, (int64_t)count);
    transfer->to_skip -= (int64_t)skipped;
    if (!file_write_all(download->file, bytes + skipped, count - skipped))
        return transfer->write_errno = errno, 0;
    download->bytes += (int64_t)(count - skipped);
    return count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent) {
    const struct transfer *transfer = context;
    const struct call *call = transfer->call;
    double seconds = clock_now() - transfer->began, done = (double)(call->download ? got : sent),
           total = (double)(call->download ? to_get : to_send);
    if (seconds > BAR_AFTER_SECONDS && (done < total || (call->download && got))) {
        TEXT(remark, "%.1f MB, %.1f MB/s", done / 1e6, done / 1e6 / seconds);
        bar_draw(transfer->cli, call->download ? "download" : "upload", total > 0 ? done / total : 0, remark);
    }
    /* Once a submission is out, only its reply says what there is to cancel. */
    return interrupts > (call->outlasts_interrupt || (call->form && to_send > 0 && sent == to_send));
}

static char *url_of(const struct cli *cli, const struct call *call) {
    char *url = text_of("%s%s", cli->base, call->path);
    json_auto_t *query = call->query ? json_deep_copy(call->query) : json_object();
    if (call->wait > 0) json_object_set_new(query, "wait", json_sprintf("%g", call->wait));
    const char *name, *separator = "?";
    json_t *value;
    json_object_foreach (query, name, value) {
        SCOPED(memory_free) char *before = url;
        char *escaped = curl_easy_escape(cli->curl, json_string_value(value), 0);
        url = text_of("%s%s%s=%s", before, separator, name, escaped);
        curl_free(escaped);
        separator = "&";
    }
    return url;
}

static struct curl_slist *headers_of(const struct cli *cli, const struct call *call) {
    const char *token = cli->token ? cli->token + strspn(cli->token, " \t") : "";
    TEXT(authorization, "Authorization: Bearer %.*s", (int)strcspn(token, " \t\r\n"), token);
    TEXT(key, "Idempotency-Key: %s", call->form ? form_key(call->form) : "");
    TEXT(range, "Range: bytes=%lld-", call->download ? (long long)call->download->bytes : 0);
    struct curl_slist *headers = curl_slist_append(NULL, "User-Agent: gpusolve/" PACKAGE_VERSION);
    if (cli->token) headers = curl_slist_append(headers, authorization);
    if (call->form) headers = curl_slist_append(headers, key);
    if (call->download && call->download->bytes) headers = curl_slist_append(headers, range);
    return headers;
}

static void connection_set(const struct cli *cli) {
    CURL *curl = cli->curl;
    curl_easy_reset(curl);
    if (cli->avoids_proxy) curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    if (cli->ca_file) curl_easy_setopt(curl, CURLOPT_CAINFO, cli->ca_file);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_BYTES);
}

static void file_send(CURL *curl, struct input *file) {
    file->position = 0;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)file->facts.st_size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, input_read);
    curl_easy_setopt(curl, CURLOPT_READDATA, file);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, input_seek);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, file);
}

static CURLcode transfer_perform(struct transfer *transfer, char *cause) {
    const struct call *call = transfer->call;
    CURL *curl = transfer->cli->curl;
    connection_set(transfer->cli);
    SCOPED(memory_free) char *url = url_of(transfer->cli, call);
    struct curl_slist *headers = headers_of(transfer->cli, call);
    curl_mime *mime = call->form ? form_mime(call->form, curl) : NULL;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    if (mime) curl_easy_setopt(curl, CURLOPT_MIMEPOST, mime);
    if (call->file) file_send(curl, call->file);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_mime_free(mime);
    curl_slist_free_all(headers);
    return code;
}

/* ERR_BUSY is worth another try. */
static enum status failure_explain(const struct transfer *transfer, CURLcode code, const char *cause) {
    struct cli *cli = transfer->cli;
    if (interrupts > transfer->call->outlasts_interrupt) return fail(&cli->err, ERR_CANCELLED, "interrupted");
    if ((errno = transfer->write_errno))
        return fail_errno(&cli->err, "cannot write %s", transfer->call->download->name);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail(&cli->err, ERR_INVALID, "a file changed, or could not be read, while it was being sent");
    bool may_pass =
        code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT || code == CURLE_GOT_NOTHING ||
        code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR || code == CURLE_PARTIAL_FILE ||
        code == CURLE_HTTP2_STREAM ||
        (cli->was_reached && (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_SSL_CONNECT_ERROR));
    return fail(&cli->err, may_pass ? ERR_BUSY : ERR_UNAVAILABLE, "cannot reach %s: %s%s", cli->base,
                *cause ? cause : curl_easy_strerror(code),
                code == CURLE_PEER_FAILED_VERIFICATION ? "; GPUSOLVE_CA_FILE names a certificate to trust"
                                                       : "");
}

static enum status reply_judge(struct cli *cli, const struct call *call) {
    long status = http_status(cli);
    const char *detail = json_member_text(call->reply, "detail");
    if (status / 100 == 2 && (call->reply || call->download || status == 204)) return OK;
    bool may_pass = status == 429 || (status >= 502 && status <= 504);
    if (!detail)
        return fail(&cli->err, may_pass ? ERR_BUSY : ERR_UNAVAILABLE,
                    "%s answered %ld, and not as gpusolved does", cli->base, status);
    return fail(&cli->err,
                may_pass        ? ERR_BUSY
                : status == 404 ? ERR_NOT_FOUND
                                : ERR_INVALID,
                "%s%s", detail, status == 401 ? ". This program reads it from GPUSOLVE_TOKEN" : "");
}

static enum status call_try(struct cli *cli, struct call *call) {
    SCOPED(memory_free) char *text = NULL;
    size_t size = 0;
    struct transfer transfer = {cli, call, open_memstream(&text, &size), clock_now(),
                                call->download ? call->download->bytes : 0};
    if (!transfer.text) return fail_errno(&cli->err, "cannot hold a reply");
    char cause[CURL_ERROR_SIZE] = "";
    CURLcode code = transfer_perform(&transfer, cause);
    fclose(transfer.text);
    call_release(call);
    call->reply = json_loadb(text, size, 0, NULL);
    long sent = 0;
    curl_easy_getinfo(cli->curl, CURLINFO_REQUEST_SIZE, &sent);
    cli->was_reached |= sent > 0;
    /* An early refusal closes the connection under an upload. */
    return code == CURLE_OK || json_member_text(call->reply, "detail")
               ? reply_judge(cli, call)
               : failure_explain(&transfer, code, cause);
}

enum status http_call(struct cli *cli, struct call *call) {
    double since = NAN, pause = PAUSE_SECONDS_MIN;
    for (int64_t saved = 0;; call->was_repeated = true) {
        enum status status = call_try(cli, call);
        if (status != ERR_BUSY) return status;
        bool has_advanced = call->download && call->download->bytes > saved;
        double patience = cli->retry_s >= 0  ? cli->retry_s
                          : cli->was_reached ? RETRY_SECONDS
                                             : FIRST_RETRY_SECONDS;
        bool is_news = isnan(since);
        if (is_news || has_advanced) since = clock_now();
        if (has_advanced) saved = call->download->bytes;
        /* The rest of a running job's output may belong to newer values. */
        if (clock_now() - since >= patience || (saved && json_object_get(call->query, "partial")))
            return ERR_UNAVAILABLE;
        if (is_news && !cli->quiet) note_print("%s; trying again for %g s", cli->err.detail, patience);
        usleep((useconds_t)(1e6 * pause));
        pause = fmin(2 * pause, PAUSE_SECONDS_MAX);
        if (interrupts > call->outlasts_interrupt) return fail(&cli->err, ERR_CANCELLED, "interrupted");
    }
}

enum status kinds_get(struct cli *cli, const char *name, json_t **kind) {
    if (!cli->kinds) {
        SCOPED(call_release) struct call call = {"GET", "/v1/kinds"};
        TRY(http_call(cli, &call));
        cli->kinds = json_incref(json_object_get(call.reply, "kinds"));
    }
    *kind = cli->kinds;
    if (!name) return OK;
    SCOPED(memory_free) const char **names = calloc(json_array_size(cli->kinds) + 1, sizeof *names);
    if (!names) abort();
    for (size_t k = 0; k < json_array_size(cli->kinds); k++)
        names[k] = json_member_text(json_array_get(cli->kinds, k), "name");
    int found = names_find(names, name);
    if (found < 0) return fail_unknown(&cli->err, "", "kind", name, names);
    *kind = json_array_get(cli->kinds, (size_t)found);
    return OK;
}
