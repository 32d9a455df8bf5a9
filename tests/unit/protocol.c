#include "tests/unit/unit.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/protocol.h"

/* Sends a frame with one attachment, lets `spoil` change its bytes, and receives what is left. */
static enum status round_trip(size_t (*spoil)(char *wire, size_t size), struct frame *received,
                              struct error *err) {
    int link[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, link), 0);
    SCOPED(frame_release)
    struct frame sent = {.type = FRAME_END, .job = {"0123456789abcdef01234567"}, .body = json_object()};
    memset(frame_attach(&sent, sent.body, 5), 'x', 5);
    assert_int_equal(frame_send(&(struct link){link[0]}, &sent, err), OK);
    char wire[512];
    size_t size = (size_t)read(link[1], wire, sizeof wire);
    if (spoil) size = spoil(wire, size);
    assert_int_equal(write(link[0], wire, size), size);
    close(link[0]);
    enum status status = frame_receive(&(struct link){link[1]}, received, err);
    close(link[1]);
    return status;
}

static void a_frame_arrives_whole(void **state) {
    (void)state;
    struct error err;
    SCOPED(frame_release) struct frame frame;
    assert_int_equal(round_trip(NULL, &frame, &err), OK);
    assert_int_equal(frame.type, FRAME_END);
    assert_string_equal(frame.job.text, "0123456789abcdef01234567");
    assert_memory_equal(frame_attachment(&frame, frame.body), "xxxxx", 5);
    json_object_set_new(frame.body, "offset", json_integer(1));
    assert_null(frame_attachment(&frame, frame.body));
}

static size_t cut_short(char *wire, size_t size) {
    wire[size - 1] = 0;
    return size - 1;
}

static size_t raise_version(char *wire, size_t size) {
    wire[0]++;
    return size;
}

static void spoiled_frames_are_refused(void **state) {
    (void)state;
    struct error err;
    SCOPED(frame_release) struct frame frame;
    assert_int_equal(round_trip(cut_short, &frame, &err), ERR_UNAVAILABLE);
    frame_release(&frame);
    assert_int_equal(round_trip(raise_version, &frame, &err), ERR_INTERNAL);
    assert_non_null(strstr(err.detail, "the peer speaks protocol"));
}

int protocol_tests(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_frame_arrives_whole),
                                       cmocka_unit_test(spoiled_frames_are_refused)};
    return cmocka_run_group_tests_name("protocol", tests, NULL, NULL);
}
