/* A relay between DuckDB and a Python process. It knows nothing of what that process does.
 *
 * It hands a request to the child, runs the child's SQL on a second connection to the host's database, and
 * returns the child's answer. That connection lasts only as long as the call, so it keeps no file open.
 * A call goes in short steps, each from one state to the next:
 *
 *     ?REQUEST   waits for its turn          =ANSWER    has succeeded
 *     #NUMBER    is under way                !SENTENCE  has failed
 *
 * A recursive query takes the steps, so DuckDB can interrupt a call between any two. The child's statements
 * start only within steps. So once a call is interrupted nothing more is written, and the watcher ends it. */
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "child.h"
#include "duckdb_api.h"

enum {
    TICK = 50,            /* the milliseconds of a step, and between two rounds of the watcher */
    ABANDONED_TICKS = 30, /* A call that takes no step for so long has been interrupted. */
    ASK_PATIENCE = 20000, /* the milliseconds for a whole call that cannot be interrupted */
};

static const char FAILED[] = "!pcquery's Python process has ended or does not start, and nothing is half "
                             "written; try again, or run `pcquery extension` anew.";
static const char STOPPED[] = "!The call took no step for seconds, so it was stopped; try again.";
static const char BUSY[] = "!pcquery is busy with another call, or does not answer; try again.";
static const char FORKED[] = "!pcquery does not run in a forked process; open the database anew there.";
static const char NO_MEMORY[] = "!There is no memory left; free some, and try again.";

/* There is one relay for each database. It is small, and never freed, so no thread can find it gone. */
typedef struct Relay {
    atomic_bool is_closed; /* whether DuckDB has closed the database */
    pthread_mutex_t lock;  /* It guards all that follows, and nobody waits for it. */
    WeakDatabase database;
    Handle connection; /* that of the call */
    Child child;
    long call;       /* the number of the call that is under way, or 0 */
    long last_call;
    int idle_ticks;  /* since that call's last step */
    char *statement; /* SQL that the next step starts */
    Handle prepared, pending; /* SQL that is running */
    pthread_t watcher;
    pid_t host; /* A process that the host forks has a copy of the relay, and must leave it alone. */
    struct Relay *next;
} Relay;

static Api api;
static _Atomic(Relay *) relays;
static atomic_bool is_exiting;

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void pause_for(long milliseconds) { nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL); }

/* Running the child's SQL */

static void drop_statement(Relay *relay) {
    if (relay->pending) api.destroy_pending(&relay->pending);
    if (relay->prepared) api.destroy_prepare(&relay->prepared);
    free(relay->statement);
    relay->statement = relay->pending = relay->prepared = NULL;
}

static bool end_statement(Relay *relay, const char *error) {
    bool is_sent = child_send(&relay->child, DONE, error, strlen(error));
    drop_statement(relay);
    return is_sent;
}

static const char *or_unknown(const char *error) { return error && *error ? error : "The statement failed."; }

static bool start_statement(Relay *relay) {
    if (api.prepare(relay->connection, relay->statement, &relay->prepared) != SUCCESS)
        return end_statement(relay, or_unknown(api.prepare_error(relay->prepared)));
    if (api.pending_prepared(relay->prepared, &relay->pending) != SUCCESS)
        return end_statement(relay, or_unknown(api.pending_error(relay->pending)));
    return true;
}

static bool is_null(const uint64_t *validity, uint64_t row) {
    return validity && !(validity[row / 64] >> row % 64 & 1);
}

static bool send_lines(Relay *relay, Handle chunk) {
    Handle vector = api.data_chunk_get_vector(chunk, 0);
    Text *texts = api.vector_get_data(vector);
    const uint64_t *validity = api.vector_get_validity(vector);
    char *lines = NULL;
    size_t length = 0;
    FILE *buffer = open_memstream(&lines, &length);
    if (!buffer) return false;
    for (uint64_t row = 0; row < api.data_chunk_get_size(chunk); row++) {
        if (is_null(validity, row)) continue;
        fwrite(api.string_t_data(&texts[row]), 1, api.string_t_length(texts[row]), buffer);
        fputc('\n', buffer);
    }
    bool is_whole = !ferror(buffer);
    bool is_sent = fclose(buffer) == 0 && is_whole && child_send(&relay->child, ROWS, lines, length);
    free(lines);
    return is_sent;
}

/* Only a result that is one column of text is sent. The child wraps its queries so. */
static bool send_result(Relay *relay) {
    Result result = {0};
    bool has_run = api.execute_pending(relay->pending, &result) == SUCCESS, is_sent = true;
    if (has_run && api.column_count(&result) == 1 && api.column_type(&result, 0) == TYPE_VARCHAR) {
        Handle chunk;
        while (is_sent && (chunk = api.fetch_chunk(result))) {
            is_sent = send_lines(relay, chunk);
            api.destroy_data_chunk(&chunk);
        }
    }
    is_sent = is_sent && end_statement(relay, has_run ? "" : or_unknown(api.result_error(&result)));
    api.destroy_result(&result);
    return is_sent;
}

static bool continue_statement(Relay *relay) {
    for (long end = milliseconds() + TICK; milliseconds() < end;) {
        int state = api.pending_execute_task(relay->pending);
        if (state == TASK_ERROR) return end_statement(relay, or_unknown(api.pending_error(relay->pending)));
        if (state == NO_TASK_AVAILABLE) pause_for(1);
        else if (state != TASK_NOT_READY) return send_result(relay);
    }
    return true;
}

/* The steps of a call. Each returns the next state, which the caller frees. */

/* End the call that is under way. Disconnecting rolls back whatever the child has left unfinished. */
static void end_call(Relay *relay, bool stops_child) {
    if (relay->pending) api.interrupt(relay->connection);
    if (stops_child) child_stop(&relay->child);
    drop_statement(relay);
    if (relay->connection) api.disconnect(&relay->connection);
    relay->connection = NULL;
    relay->call = 0;
}

static char *fail(Relay *relay) {
    end_call(relay, true);
    return strdup(FAILED);
}

static char *begin_call(Relay *relay, const char *request) {
    char folder[PATH_MAX], state[32];
    if (!getcwd(folder, sizeof folder)) folder[0] = '\0';
    relay->call = ++relay->last_call;
    relay->idle_ticks = 0;
    if (api.connect(&relay->database.handle, &relay->connection) != SUCCESS || !child_start(&relay->child) ||
        !child_send(&relay->child, FOLDER, folder, strlen(folder)) ||
        !child_send(&relay->child, CALL, request, strlen(request)))
        return fail(relay);
    snprintf(state, sizeof state, "#%ld", relay->call);
    return strdup(state);
}

static char *continue_call(Relay *relay, const char *state) {
    relay->idle_ticks = 0;
    if (relay->pending) return continue_statement(relay) ? strdup(state) : fail(relay);
    if (relay->statement) return start_statement(relay) ? strdup(state) : fail(relay);
    if (!child_is_ready(&relay->child, TICK)) return strdup(state);
    char kind = 0, *text = child_receive(&relay->child, &kind);
    if (!text) return fail(relay);
    if (kind == STATEMENT) {
        relay->statement = text;
        return strdup(state);
    }
    end_call(relay, false);
    return text;
}

static bool has_ended(const char *state) { return !state || (state[0] != '?' && state[0] != '#'); }

static char *step(Relay *relay, const char *state) {
    if (has_ended(state)) return strdup(state);
    if (relay->host != getpid()) return strdup(FORKED);
    if (pthread_mutex_trylock(&relay->lock) != 0) {
        pause_for(1);
        return strdup(state);
    }
    bool must_wait = state[0] == '?' && relay->call;
    char *next;
    if (must_wait) next = strdup(state);
    else if (state[0] == '?') next = begin_call(relay, state + 1);
    else if (relay->call && strtol(state + 1, NULL, 10) == relay->call) next = continue_call(relay, state);
    else next = strdup(STOPPED);
    pthread_mutex_unlock(&relay->lock);
    if (must_wait) pause_for(4 * TICK);
    return next;
}

/* Take all the steps of a short call. */
static char *ask(Relay *relay, const char *first) {
    char *state = strdup(first);
    for (long end = milliseconds() + ASK_PATIENCE; !has_ended(state);) {
        char *next = milliseconds() < end ? step(relay, state) : strdup(BUSY);
        free(state);
        state = next;
    }
    return state;
}

/* The SQL functions */

static void for_each_row(Handle info, Handle input, Handle output, char *(*change)(Relay *, const char *)) {
    Handle vector = api.data_chunk_get_vector(input, 0);
    Text *texts = api.vector_get_data(vector);
    const uint64_t *validity = api.vector_get_validity(vector);
    for (uint64_t row = 0; row < api.data_chunk_get_size(input); row++) {
        char *state = is_null(validity, row)
                          ? strdup("")
                          : strndup(api.string_t_data(&texts[row]), api.string_t_length(texts[row]));
        char *next = state ? change(api.scalar_function_get_extra_info(info), state) : NULL;
        const char *shown = next ? next : NO_MEMORY;
        api.vector_assign_string_element_len(output, row, shown, strlen(shown));
        free(state);
        free(next);
    }
}

static void sql_step(Handle info, Handle input, Handle output) { for_each_row(info, input, output, step); }
static void sql_ask(Handle info, Handle input, Handle output) { for_each_row(info, input, output, ask); }

static void note_closing(void *relay) { ((Relay *)relay)->is_closed = true; }

static bool add_function(Relay *relay, Handle connection, const char *name, ScalarFunction body) {
    Handle function = api.create_scalar_function(), text = api.create_logical_type(TYPE_VARCHAR);
    api.scalar_function_set_name(function, name);
    api.scalar_function_add_parameter(function, text);
    api.scalar_function_set_return_type(function, text);
    api.scalar_function_set_extra_info(function, relay, note_closing);
    api.scalar_function_set_function(function, body);
    if (body == sql_step) api.scalar_function_set_volatile(function);
    bool is_added = api.register_scalar_function(connection, function) == SUCCESS;
    api.destroy_logical_type(&text);
    api.destroy_scalar_function(&function);
    return is_added;
}

/* The watcher ends a call that was interrupted, of which DuckDB tells an extension nothing, and stops the child
 * with the database. It runs no SQL, since that may call hooks which a host that is shutting down has freed. */

static void *watch(void *argument) {
    Relay *relay = argument;
    bool is_over = false;
    /* If the host exits in the middle of a step, the lock never comes free. */
    for (int tries = 0; !is_over && tries < ABANDONED_TICKS; tries += is_exiting) {
        pause_for(TICK);
        if (pthread_mutex_trylock(&relay->lock) != 0) continue;
        is_over = is_exiting || relay->is_closed;
        if (is_over || (relay->call && ++relay->idle_ticks > ABANDONED_TICKS)) end_call(relay, true);
        pthread_mutex_unlock(&relay->lock);
    }
    return NULL;
}

/* An interrupted call may still hold the database, whose log is merged into its file only when that ends. */
static void wait_for_watchers(void) {
    is_exiting = true;
    for (Relay *relay = atomic_exchange(&relays, NULL); relay; relay = relay->next)
        if (relay->host == getpid()) pthread_join(relay->watcher, NULL);
}

/* The watcher takes no signal, since those are meant for the host's own threads. */
static bool start_watcher(Relay *relay) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&relay->watcher, NULL, watch, relay) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!has_started) return false;
    relay->next = relays;
    while (!atomic_compare_exchange_weak(&relays, &relay->next, relay)) continue;
    return relay->next || atexit(wait_for_watchers) == 0;
}

/* Loading */

static bool succeeds(Relay *relay, const char *request, Handle info, Access *access) {
    char *state = ask(relay, request);
    bool has_succeeded = state && state[0] == '=';
    if (!has_succeeded) access->set_error(info, (state && state[0] ? state : NO_MEMORY) + 1);
    free(state);
    return has_succeeded;
}

static bool add_functions(Relay *relay, Handle info, Access *access) {
    Handle connection = NULL;
    bool are_added = api.connect(&relay->database.handle, &connection) == SUCCESS &&
                     add_function(relay, connection, "_pcquery_step", sql_step) &&
                     add_function(relay, connection, "_pcquery_ask", sql_ask);
    if (connection) api.disconnect(&connection);
    if (!are_added) access->set_error(info, "pcquery cannot add its functions; open the database anew.");
    return are_added;
}

__attribute__((visibility("default"))) bool pcquery_init_c_api(Handle info, Access *access) {
    const void *table = access->get_api(info, API_VERSION);
    if (!table) return false;
    if (!api.fetch_chunk) read_api(&api, table);
    if (!is_known_version(api.library_version())) {
        access->set_error(info, "This pcquery knows only DuckDB 1 and 2; upgrade it.");
        return false;
    }
    Handle *database = access->get_database(info);
    Relay *relay = database ? calloc(1, sizeof *relay) : NULL;
    if (relay) {
        pthread_mutex_init(&relay->lock, NULL);
        weaken(&relay->database, *database);
        relay->host = getpid();
    }
    if (!relay || !start_watcher(relay)) {
        access->set_error(info, NO_MEMORY + 1);
        return false;
    }
    /* The child may refuse the database, and then no function has been added that would outlive that. */
    bool is_loaded = succeeds(relay, "?check 1", info, access) && add_functions(relay, info, access) &&
                     succeeds(relay, "?install 1", info, access);
    if (!is_loaded) relay->is_closed = true;
    return is_loaded;
}
