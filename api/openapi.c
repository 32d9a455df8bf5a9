/* /openapi.json, written from the route table and the field tables. api/schemas.json has the shapes that no
 * table holds. */
#include "api/exchange.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "api/schema.h"
#include "config.h"
#include "src/base/embed.h"

EMBED(fixed_schemas, "api/schemas.json");

static json_t *reference(const char *name, const char *suffix) {
    return json_pack("{so}", "$ref", json_sprintf("#/components/schemas/%s%s", name, suffix));
}

static json_t *content(const char *media_type, json_t *schema) {
    return json_pack("{s{so}}", media_type, "schema", schema);
}

static json_t *parameters_of(const struct route *route) {
    json_t *list = json_array();
    for (const char *name = route->path; (name = strchr(name, '{'));) {
        size_t length = strcspn(++name, "}");
        json_array_append_new(list, json_pack("{ss% ss sb s{ss}}", "name", name, length, "in", "path",
                                              "required", true, "schema", "type", "string"));
    }
    for (const struct field *field = route->query; field->name; field++)
        json_array_append_new(list, json_pack("{ss ss sb ss so}", "name", field->name, "in", "query",
                                              "allowEmptyValue", true, "description", field->doc, "schema",
                                              field_schema(field)));
    if (route->body == BODY_REQUEST)
        json_array_append_new(
            list, json_pack("{ss ss ss s{ss}}", "name", "Idempotency-Key", "in", "header", "description",
                            "A retry with the same key and request gets the first one's job.", "schema",
                            "type", "string"));
    return list;
}

static json_t *body_of(const struct route *route) {
    if (route->body == BODY_NONE) return NULL;
    json_t *forms = route->body == BODY_FILE ? content("application/octet-stream", json_object())
                                             : content("application/json", reference("Request", ""));
    if (route->body == BODY_REQUEST)
        json_object_update_new(forms, content("multipart/form-data",
                                              json_pack("{ss ss}", "type", "object", "description",
                                                        "A part named job holds a JSON request; every other "
                                                        "part sets one field, and may be a file.")));
    return json_pack("{sb so}", "required", true, "content", forms);
}

static json_t *responses_of(const struct route *route) {
    json_t *success = json_pack("{ss}", "description", "Success.");
    if (route->reply && strchr(route->reply, '/'))
        json_object_set_new(success, "content", content(route->reply, json_object()));
    else if (route->reply)
        json_object_set_new(success, "content", content("application/json", reference(route->reply, "")));
    const char *status = route->body == BODY_NONE ? "200" : "201";
    json_t *responses =
        json_pack("{so s{ss so}}", route->reply ? status : "204", success, "default", "description",
                  "An error.", "content", content("application/problem+json", reference("Problem", "")));
    if (route->body == BODY_REQUEST)
        json_object_set_new(responses, "200",
                            json_pack("{ss so}", "description",
                                      "A dry run's request, with its defaults filled in.", "content",
                                      content("application/json", reference("Object", ""))));
    return responses;
}

static json_t *paths(void) {
    json_t *all = json_object();
    for (const struct route *route = routes; route->path; route++) {
        char method[8] = "";
        for (int k = 0; route->method[k]; k++) method[k] = (char)tolower((unsigned char)route->method[k]);
        json_object_update_missing_new(all, json_pack("{s{}}", route->path));
        json_object_set_new(json_object_get(all, route->path), method,
                            json_pack("{ss so* so so* so}", "summary", route->summary, "security",
                                      route->is_open ? json_array() : NULL, "parameters",
                                      parameters_of(route), "requestBody", body_of(route), "responses",
                                      responses_of(route)));
    }
    return all;
}

static json_t *schemas(void) {
    json_t *all = json_loads(fixed_schemas, 0, NULL), *requests = json_array();
    for (int k = 0; k < KIND_COUNT; k++) {
        char name[64];
        snprintf(name, sizeof name, "%s_request", kinds[k]->name);
        json_object_set_new(all, name,
                            json_pack("{ss ss so so sb}", "type", "object", "description", kinds[k]->doc,
                                      "properties", kind_properties(kinds[k]), "required",
                                      kind_required(kinds[k]), "additionalProperties", false));
        json_array_append_new(requests, reference(kinds[k]->name, "_request"));
    }
    json_object_set_new(all, "Request", json_pack("{so}", "oneOf", requests));
    return all;
}

enum status handle_openapi(struct exchange *x) {
    return reply_json(x, MHD_HTTP_OK,
                      json_pack("{ss s{ss ss} s[{s[]} {}] so s{so s{s{ss ss}}}}", "openapi", "3.1.0", "info",
                                "title", PACKAGE_NAME, "version", PACKAGE_VERSION, "security", "token",
                                "paths", paths(), "components", "schemas", schemas(), "securitySchemes",
                                "token", "type", "http", "scheme", "bearer"));
}
