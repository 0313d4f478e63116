/* Tells watchers and supervisors what becomes of chunks. */
#include "gateway/queue.h"
#include "gateway/sandboxes_link.h"

struct watcher {
    struct list_link link;
    struct request *request;
    const char *sandbox_id; /* NULL for all */
};

static struct list watchers;

void news_send(const struct chunk *chunk, uint64_t ticket)
{
    if (chunk->stage == STAGE_COMMAND) {
        sibling_send(chunk, ticket);
        return;
    }
    AUTO_FREE char *binary = mem_cstr(chunk->denial.binary);
    yyjson_val *review = chunk->review;
    link_send(chunk->sandbox_id, MSG_QUEUE_CHUNK, msg_chunk_layout,
              &(struct msg_chunk){
                  .ticket = ticket,
                  .status = chunk->status,
                  .deciding = chunk->deciding,
                  .policy_version = chunk->policy_version,
                  .id = chunk->id,
                  .rule_name = chunk->rule_name,
                  .binary = binary,
                  .rejection_reason = chunk->reason,
                  .validation_result = json_get_text(review, "validation_result"),
                  .application_error = json_get_text(review, "application_error"),
                  .review_token = json_get_text(review, "review_token"),
                  .current_hash = json_get_text(review, "current_effective_policy_hash"),
                  .candidate_hash = json_get_text(review, "candidate_effective_policy_hash"),
              });
}

static void emit(struct request *request, const char *event, const struct chunk *chunk)
{
    AUTO_ARENA struct arena arena = {0};
    struct json line = json_object(&arena);
    json_add_text(line, "event", event);
    if (chunk)
        chunk_describe(chunk, &arena, json_add_object(line, "chunk"));
    request_emit(request, line);
}

void news_announce(const struct chunk *chunk, const char *event)
{
    if (str_choice("created|updated", str_from(event)) < 0)
        news_send(chunk, 0);
    LIST_EACH(watcher, &watchers, struct watcher, link)
        if (!watcher->sandbox_id || strcmp(watcher->sandbox_id, chunk->sandbox_id) == 0)
            emit(watcher->request, event, chunk);
}

static void forget(void *owner)
{
    list_remove(&watchers, &((struct watcher *)owner)->link);
}

static bool emit_pending(struct request *request, const char *sandbox_id)
{
    CHUNK_ROWS(rows, request->gateway->db,
               "status = ?1 AND (?2 IS NULL OR sandbox = ?2) ORDER BY serial", CHUNK_PENDING,
               sandbox_id);
    for (struct chunk chunk;;) {
        AUTO_ARENA struct arena arena = {0};
        if (!chunk_next(&rows, &arena, &chunk, &request->err))
            return false;
        emit(request, chunk.row ? "pending" : "synced", chunk.row ? &chunk : NULL);
        if (!chunk.row)
            return true;
    }
}

bool news_watch(struct request *request, const char *sandbox_id)
{
    struct watcher *watcher = ARENA_NEW(&request->arena, struct watcher);
    *watcher = (struct watcher){.request = request, .sandbox_id = sandbox_id};
    request_stream(request, forget, watcher);
    if (emit_pending(request, sandbox_id))
        list_append(&watchers, &watcher->link);
    else
        request_finish(request, false);
    return true;
}

void news_end_watches(const char *sandbox_id)
{
    LIST_EACH(watcher, &watchers, struct watcher, link) {
        if (!watcher->sandbox_id || strcmp(watcher->sandbox_id, sandbox_id) != 0)
            continue;
        forget(watcher);
        request_finish(watcher->request, true);
    }
}
